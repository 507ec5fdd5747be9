/** Why something can't go ahead yet, as its Ready condition will say. */
export interface Obstacle {
  reason: string;
  message: string;
}

export function isObstacle(value: object | undefined): value is Obstacle {
  return value !== undefined && "reason" in value;
}
