/** Tells whoever is waiting what is going on now. Each call replaces the last. */
export type Progress = (step: string) => void;
