// The replies of api/status and api/overview. Instants and spans are in milliseconds.

export type Level = "warm" | "warming" | "attention" | "failing";
export type State = "fresh" | "stale" | "missing" | "not_found" | "foreign";

export interface Status<G = Group> {
  version: string;
  shard: string;
  now: number;
  /** The config's. */
  timezone: string | null;
  level: Level;
  summary: string;
  problems: Problem[];
  /** What is worth knowing, and no fault. Their level is warm. */
  notes: Problem[];
  config_loaded_at: number;
  groups: G[];
}

export interface Problem {
  kind: string;
  level: Level;
  part: "redis" | "origins" | "lists" | "config" | "keys";
  /** What sets it apart from others of its kind, such as an origin or a list. */
  subject: string;
  count: number;
  summary: string;
  /** The cause. */
  detail: string;
  keys: string[];
  /** It is about ids that have no row, which api/no-row lists in full. */
  no_row: boolean;
  deadlines: { what: string; at: number }[];
  next_step: string;
  command: string | null;
  runbook: string;
  groups: string[];
  more_groups: number;
}

/** For the page alone. */
export interface Overview extends Status<Line> {
  totals: Record<"groups" | "matching" | "listed" | "warm" | "origins" | "lists", number>;
}

export interface Line {
  name: string;
  key: string;
  level: Level;
  keys: Partial<Record<State, number>>;
  paused?: true;
  found?: FoundKey;
  /** Only if it is opened. */
  details?: Group;
}

export interface FoundKey {
  key: string;
  standing: "listed" | "excluded" | "not_listed_now" | "unlisted";
  command: string;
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
  stale_gone_at: number | null;
  excluded: number;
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
  /** Null until they have been counted. */
  reads: Reads | null;
}

export interface Reads {
  read: number;
  unread: number;
  sampled: number;
  window: number;
  expiries_prevented: number;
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
  excludes: boolean;
  ok: boolean;
  loaded: boolean;
  last_success: number | null;
  error: string | null;
  bad_ids: number;
  bad_id_samples: string[];
}
