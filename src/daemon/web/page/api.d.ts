// The reply of api/status. Instants and spans are in milliseconds.

export type Level = "warm" | "warming" | "attention" | "failing";
export type State = "fresh" | "stale" | "missing" | "not_found" | "foreign";

export interface Status {
  version: string;
  shard: string;
  now: number;
  level: Level;
  summary: string;
  problems: Problem[];
  config_loaded_at: number;
  groups: Group[];
}

export interface Problem {
  kind: string;
  level: Level;
  part: "redis" | "origins" | "lists" | "config" | "keys";
  summary: string;
  detail: string;
  groups: string[];
  more_groups: number;
}

export interface Group {
  name: string;
  level: Level;
  key: string;
  origin: string | null;
  ttl: number;
  refresh_ahead: number;
  refreshes: number;
  next_cutover: number | null;
  at: number;
  listed: number;
  keys: Record<State, number>;
  examples: Partial<Record<State, string[]>>;
  unknown: number;
  overdue: number;
  failing: number;
  backlog: number;
  unconfirmed: number;
  soonest_expiry: number | null;
  time_left: number[];
  paused: boolean;
  memory_pressure: boolean;
  flip_lag: number | null;
  failures: Failure[];
  lists: List[];
  /** Null unless the group has `changes`. */
  changes: Changes | null;
}

export interface Changes {
  up: boolean;
  problems: string[];
  lag: number;
}

export interface Failure {
  at: number;
  message: string;
  count: number;
  example_id: string;
}

export interface List {
  label: string;
  size: number;
  from: number | null;
  until: number | null;
  ok: boolean;
  loaded: boolean;
  last_success: number | null;
  error: string | null;
  bad_ids: number;
  bad_id_samples: string[];
}
