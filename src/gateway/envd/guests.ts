// What the gateway remembers of a guest to save round trips. All of it can be found out again.

import { posix } from "node:path";
import type { VirtualMachine } from "../../api/v1alpha1/virtual-machine.ts";
import type { GuestProcess } from "../../client/command.ts";
import type { Hearth } from "../../client/hearth.ts";
import type { Vm } from "../../client/vm.ts";
import type { Cache } from "../../kube/runtime/cache.ts";
import { hasCode } from "../../system/errors.ts";
import { GatewayError } from "../errors.ts";
import { recordOf, stateOf } from "../record.ts";
import type { PolledWatcher } from "./polled-watcher.ts";

/** The SDKs run every command with it. */
export const BASH = "/bin/bash";
const DEFAULT_USER = "user";
const MOST_ACCOUNT_BYTES = 2 ** 20;

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

export interface Accounts {
  users: Account[];
  groups: Map<number, string>;
}

export class Guest {
  readonly vm: Vm;
  /** The variables of every command. */
  readonly env: Record<string, string>;
  /** The processes that input has been sent to, or that a client follows. One stream to each keeps its input in order. */
  readonly processes = new Map<number, GuestProcess>();
  readonly watchers = new Map<string, PolledWatcher>();
  #accounts?: Promise<Accounts>;
  #hasBash = false;

  constructor(vm: Vm) {
    this.vm = vm;
    this.env = recordOf(vm.object).env;
  }

  /** Only a yes is remembered, since bash may be installed later. */
  async hasBash(): Promise<boolean> {
    this.#hasBash ||= await this.vm.access(BASH).then(
      () => true,
      (error) => (hasCode(error, "ENOENT") ? false : Promise.reject(error)),
    );
    return this.#hasBash;
  }

  accounts({ fresh = false } = {}): Promise<Accounts> {
    if (fresh || !this.#accounts) {
      this.#accounts = this.#readAccounts();
      this.#accounts.catch(() => {
        this.#accounts = undefined;
      });
    }
    return this.#accounts;
  }

  /** Without a name it is "user", or root in an image that has no such user. */
  async account(name: string | undefined): Promise<Account> {
    for (const fresh of [false, true]) {
      const { users } = await this.accounts({ fresh });
      const named = (wanted: string): Account | undefined => users.find((user) => user.name === wanted);
      const account = name ? named(name) : (named(DEFAULT_USER) ?? named("root"));
      if (account) return account;
    }
    throw new GatewayError(401, `the sandbox has no user "${name}"`);
  }

  async #readAccounts(): Promise<Accounts> {
    const [users, groups] = await Promise.all([this.#readTable("/etc/passwd"), this.#readTable("/etc/group")]);
    return {
      users: users.map(([name = "", , uid, gid, , home = "/"]) => ({ name, uid: Number(uid), gid: Number(gid), home })),
      groups: new Map(groups.map(([name = "", , gid]) => [Number(gid), name])),
    };
  }

  async #readTable(path: string): Promise<string[][]> {
    let text = "";
    try {
      for await (const chunk of this.vm.createReadStream(path)) {
        text += chunk;
        if (text.length > MOST_ACCOUNT_BYTES) break;
      }
    } catch (error) {
      if (!hasCode(error, "ENOENT")) throw error;
    }
    return text.split("\n").map((line) => line.split(":"));
  }
}

/** A relative path, and "~", start from the user's home. */
export function resolvePath({ home }: Account, path: string): string {
  return posix.resolve("/", home, path.replace(/^~(\/|$)/, "./"));
}

export class Guests {
  readonly #hearth: Hearth;
  readonly #known = new Map<string, Guest>();

  constructor(hearth: Hearth, vms: Cache<VirtualMachine>) {
    this.#hearth = hearth;
    vms.onChange((vm, _previous, gone) => {
      if (!gone && stateOf(vm) === "running") return;
      for (const watcher of this.#known.get(vm.metadata.uid)?.watchers.values() ?? []) watcher.close();
      this.#known.delete(vm.metadata.uid);
    });
  }

  of(vm: VirtualMachine): Guest {
    const guest = this.#known.get(vm.metadata.uid) ?? new Guest(this.#hearth.handle(vm));
    this.#known.set(vm.metadata.uid, guest);
    return guest;
  }
}
