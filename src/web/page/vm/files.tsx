// A guest's folders, to download files from and upload them to.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { VirtualMachine } from "../../../api/v1alpha1/virtual-machine.ts";
import { messageOf } from "../../../system/errors.ts";
import { visibleName } from "../../file-names.ts";
import type { FileEntry, Folder } from "../../protocol.ts";
import { isReachable, loginUser } from "../../vm-state.ts";
import { bytesText, countText } from "../logic/format.ts";
import { Dialog, dialog } from "../parts/dialog.tsx";
import { DownloadButton } from "../parts/download-button.tsx";
import { Icon } from "../parts/icon.tsx";
import { Failure, Loading, Notice } from "../parts/notice.tsx";
import { type Column, type Row, Table } from "../parts/table.tsx";
import { useCell } from "../state/cell.ts";
import { go, objectLink, route } from "../state/route.ts";
import { call, pathFor } from "../state/server.ts";
import { arrivals, upload } from "../state/uploads.ts";

/** The guest's agent takes a relative path from the user's home. */
const HOME = ".";

type Listing = { asked: string; folder?: Folder; failure?: string };

export function GuestFiles({ vm }: { vm: VirtualMachine }): VNode {
  if (isReachable(vm)) return <Browser vm={vm} />;
  return (
    <div class="card">
      <Notice icon="folder" title="The VM is not Ready">
        <p>Its files are shown here once it is.</p>
      </Notice>
    </div>
  );
}

function joined(folder: string, name: string): string {
  return `${folder.replace(/\/$/, "")}/${name}`;
}

function folderLink({ metadata }: VirtualMachine, path: string): string {
  return `${objectLink("VirtualMachine", metadata)}/files?${new URLSearchParams({ path })}`;
}

function Browser({ vm }: { vm: VirtualMachine }): VNode {
  const asked = useCell(route).query.get("path") || HOME;
  const user = loginUser(vm);
  const arrived = useCell(arrivals);
  const [readings, setReadings] = useState(0);
  const [listing, setListing] = useState<Listing>();
  const picker = useRef<HTMLInputElement>(null);
  useEffect(() => {
    let isCurrent = true;
    call<Folder>("GET", pathFor("/api/folder", vm.metadata, { path: asked })).then(
      (folder) => isCurrent && setListing({ asked, folder }),
      (error) => isCurrent && setListing({ asked, failure: messageOf(error) }),
    );
    return () => {
      isCurrent = false;
    };
  }, [asked, user, arrived, readings]);
  const { folder, failure }: Partial<Listing> = listing?.asked === asked ? listing : {};

  function onDrop(event: DragEvent): void {
    event.preventDefault();
    if (folder?.writable) offerFiles(vm, folder, [...(event.dataTransfer?.files ?? [])]);
  }

  function onPicked(): void {
    if (!picker.current || !folder) return;
    offerFiles(vm, folder, [...(picker.current.files ?? [])]);
    picker.current.value = "";
  }

  return (
    <section class="card files" aria-label="Files" onDragOver={(event) => event.preventDefault()} onDrop={onDrop}>
      <header>
        <a class="button small" href={folderLink(vm, joined(folder?.path ?? asked, ".."))}>
          Up
        </a>
        <PathInput key={folder?.path ?? asked} path={folder?.path ?? asked} onGo={(path) => go(folderLink(vm, path))} />
        <small>{folder?.writable === false ? `${user} may not write here` : `as ${user}`}</small>
        <button type="button" class="small" onClick={() => setReadings(readings + 1)}>
          Refresh
        </button>
        <button
          type="button"
          class="small primary"
          disabled={!folder?.writable}
          onClick={() => picker.current?.click()}
        >
          Upload
        </button>
        <input type="file" multiple hidden ref={picker} onChange={onPicked} />
      </header>
      <Failure message={failure} />
      {folder ? <Entries vm={vm} folder={folder} /> : !failure && <Loading />}
    </section>
  );
}

function PathInput({ path, onGo }: { path: string; onGo(path: string): void }): VNode {
  const [text, setText] = useState(visibleName(path));
  return (
    <input
      aria-label="Folder"
      data-key="/"
      spellcheck={false}
      value={text}
      onInput={({ currentTarget }) => setText(currentTarget.value)}
      onKeyDown={({ key }) => key === "Enter" && onGo(text)}
    />
  );
}

/** Asks first if that would replace files. */
function offerFiles(vm: VirtualMachine, folder: Folder, files: File[]): void {
  const uploadAll = async (): Promise<void> => {
    for (const file of files) upload(vm.metadata, joined(folder.path, file.name), file);
  };
  // Of a folder that is listed only in part, any name may be taken.
  const isPartial = folder.count > folder.entries.length;
  const taken = files.filter((file) => isPartial || folder.entries.some(({ name }) => name === file.name));
  if (taken.length === 0) {
    void uploadAll();
    return;
  }
  dialog.set(
    <Dialog
      title={`Replace ${countText(taken.length, "file")}?`}
      confirm={{ label: "Replace", dangerous: true, submit: uploadAll }}
    >
      <p class="names">{taken.map(({ name }) => name).join(", ")}</p>
      <p>What {visibleName(folder.path)} has under these names is lost.</p>
    </Dialog>,
  );
}

function Entries({ vm, folder }: { vm: VirtualMachine; folder: Folder }): VNode {
  const { path, entries, count } = folder;
  if (count === 0) return <Notice title="This folder is empty. Drop files here to upload them." />;
  const rows = entries.map((entry, index) => ({ ...entry, metadata: { uid: `${index}`, name: entry.name } }));
  // A link may lead to a folder or to a file, so it is offered as both.
  const columns: Column<FileEntry & Row>[] = [
    {
      title: "Name",
      text: ({ name }) => visibleName(name),
      order: ({ name, type }) => `${type === "folder" ? "a" : "b"} ${name}`,
      cell: ({ name, type }) => (
        <span class="entry">
          <Icon name={type === "folder" ? "folder" : "file"} />
          {type === "folder" || type === "link" ? (
            <a href={folderLink(vm, joined(path, name))}>{visibleName(name)}</a>
          ) : (
            visibleName(name)
          )}
        </span>
      ),
    },
    { title: "Type", width: 90, text: ({ type }) => type },
    {
      title: "Size",
      width: 100,
      numeric: true,
      order: ({ sizeBytes }) => sizeBytes,
      text: ({ type, sizeBytes }) => (type === "file" ? bytesText(sizeBytes) : undefined),
    },
    {
      title: "Modified",
      width: 200,
      order: ({ mtimeMs }) => mtimeMs,
      text: ({ mtimeMs }) => new Date(mtimeMs).toLocaleString(),
    },
    {
      title: "Copy",
      width: 110,
      cell: ({ name, type }) =>
        (type === "file" || type === "link") && (
          <DownloadButton
            label={`Download ${visibleName(name)}`}
            path={pathFor("/api/downloads/file", vm.metadata, { path: joined(path, name) })}
          />
        ),
    },
  ];
  return (
    <>
      <Table label="Files" columns={columns} rows={rows} filter={path} />
      {count > entries.length && (
        <Notice
          title={`Only ${entries.length.toLocaleString("en")} of its ${countText(count, "entry", "entries")} are shown`}
        />
      )}
    </>
  );
}
