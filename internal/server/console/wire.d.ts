// The JSON of proto/tenure/v1, as far as the page uses it.

/** Seconds with a unit, such as "1.5s". */
export type Duration = string;
/** RFC 3339. */
export type Timestamp = string;
/** A 64-bit number, which JSON carries as a string. */
export type Int64 = string;

export interface Revocation { by: string; reason: string }

export interface Lease {
  name: string;
  token: Int64;
  holder: string;
  value: string;
  ttl: Duration;
  remaining?: Duration;
  acquiredAt: Timestamp;
  revoked: boolean;
  revocation?: Revocation;
  shared: boolean;
  fenceToken: Int64;
  priority: number;
  revision: Int64;
  scheduledAt?: Timestamp;
}

export interface Waiter { holder: string; waited?: Duration; shared: boolean; priority: number; slots: number }

export interface Cooldown { until: Timestamp; holder: string; token: Int64 }

export interface GetResponse {
  lease?: Lease;
  slots: Lease[];
  readers: Lease[];
  waiters: Waiter[];
  cooldown?: Cooldown;
  stale: boolean;
}

export interface Tenure {
  name: string;
  token: Int64;
  holder: string;
  startedAt: Timestamp;
  endedAt?: Timestamp;
  end: string;
  note: string;
  revokedBy: string;
  reason: string;
  shared: boolean;
  outcome: string;
  scheduledAt?: Timestamp;
}

export interface JobRun {
  scheduledAt: Timestamp;
  outcome: string;
  attempt: number;
  holder: string;
  startedAt?: Timestamp;
  endedAt?: Timestamp;
  duration?: Duration;
  end: string;
  note: string;
}

export interface Job {
  name: string;
  schedule: { expression: string; timeZone: string; retries?: number };
  nextAt?: Timestamp;
  running?: JobRun;
  lastSuccess?: JobRun;
  lastFailure?: JobRun;
  failing: boolean;
  late: boolean;
  lateness?: Duration;
  recent: JobRun[];
}

export interface NodeStatus {
  id: string;
  name: string;
  address: string;
  role: string;
  ready: boolean;
  reachable: boolean;
  problem: string;
  leads: number[];
  lag: Int64;
  leaderLeaseLeft?: Duration;
  clock?: { offset?: Duration; offsetDoubt?: Duration; rateError?: number; roundTrip?: Duration };
  clockFault: string;
}

export interface Status {
  nodes: NodeStatus[];
  clusterId: string;
  ranges: number;
  answeredBy: string;
  leases: Int64;
  moreLeases: boolean;
  now: Timestamp;
  key?: { name: string; role: string; prefixes: string[] };
}

interface Paging { pageSize?: number; pageToken?: string }

/** Each call's request and reply. */
export interface Calls {
  'AdminService/Status': [Record<string, never>, Status];
  'LeaseService/Get': [{ name: string }, GetResponse];
  'LeaseService/List': [
    { prefix: string; after?: string } & Paging,
    { leases: Lease[]; nextPageToken: string; stale: boolean },
  ];
  'LeaseService/History': [
    { name: string; at?: Timestamp; span?: Duration } & Paging,
    { tenures: Tenure[]; nextPageToken: string; incompleteBefore?: Timestamp },
  ];
  'LeaseService/Jobs': [{ name?: string; prefix?: string } & Paging, { jobs: Job[]; nextPageToken: string }];
  'LeaseService/Revoke': [{ name: string; token: Int64; reason: string; force: boolean; by: string }, { lease?: Lease }];
}
