import type { Catalog } from "../../../api/v1alpha1/catalog.ts";
import { columnsWith, type View } from "./view.tsx";

const namesOf = (entries: { name: string }[] = []): string => entries.map(({ name }) => name).join("\n") || "none";

export const CATALOGS: View<Catalog> = {
  title: "Catalogs",
  icon: "catalog",
  purpose: 'A Catalog lists the images and Networks that are open to a namespace. "hearth image list" creates it.',
  columns: columnsWith<Catalog>(
    { title: "Images", width: 90, numeric: true, text: ({ status }) => status?.images?.length },
    { title: "Networks", width: 100, numeric: true, text: ({ status }) => status?.networks?.length },
  ),
  facts: ({ status }) => ({
    Images: namesOf(status?.images),
    Networks: namesOf(status?.networks),
    "Shared folders": namesOf(status?.folders),
  }),
};
