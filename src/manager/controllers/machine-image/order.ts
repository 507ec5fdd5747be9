import type { DiskImage } from "../../../api/v1alpha1/disk.ts";

/** Where an image is to be imported, and from what. */
export interface Order {
  hostName: string;
  image: DiskImage;
  /** Set if the image is a copy of the data of a VM that has no egress. */
  egress?: "none";
}
