import { expect, test, vi } from "vitest";
import { ApiError } from "../../kube/client/api.ts";
import { UnreachableError } from "../../kube/client/transport.ts";
import { applyKinds } from "./register.ts";

const failingOnce = (error: Error) => ({
  json: vi.fn().mockRejectedValueOnce(error).mockResolvedValue({ metadata: {}, items: [] }),
  open: vi.fn(),
  renew: vi.fn(),
  close: vi.fn(),
});

test("a kind is applied again when a busy server has timed out over it", async () => {
  const transport = failingOnce(new ApiError(504, "Timeout", "request did not complete"));
  await applyKinds(transport, []);
  const paths = transport.json.mock.calls.map(([{ path }]) => path);
  expect(paths.filter((path) => path === paths[0])).toHaveLength(2);
});

test.each([new ApiError(403, "Forbidden", "not yours"), new UnreachableError("nothing listens")])(
  "$message is told at once",
  (error) => expect(applyKinds(failingOnce(error), [])).rejects.toBe(error),
);
