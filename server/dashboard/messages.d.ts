// The API message fields that the dashboard reads. They are documented in proto/som/v1.

interface Grid {
  width: number;
  height: number;
  lattice: string;
}

interface ModelInfo {
  name: string;
  version: number;
  served: boolean;
  origin: string;
  create_time: string;
  features: string[];
  feature_infos: { type: string }[];
  settings: { grid: Grid; algorithm: string; metric: string };
  rows: number;
  quantization_error: number;
  topographic_error: number;
  warnings: string[];
}

interface JobEvent {
  job: string;
  state: string;
  model: string;
  epoch: number;
  epochs: number;
  quantization_error?: number;
  elapsed_seconds: number;
  error: string;
}

interface Drift {
  version: number;
  verdict: string;
  summary: string;
  rows: number;
  size: number;
  moved_share: number;
  alarm_rate: number;
  expected_alarm_rate: number;
  features: {
    feature: string;
    training_mean: number;
    live_mean: number | null;
    shift: number | null;
    category?: string;
  }[];
  live_hits: number[];
}

interface Difference {
  feature: string;
  seen: number | null;
  expected: number | null;
  seen_category?: string;
}

interface Cluster {
  cells: number;
  hits: number;
  label: string;
  features: Difference[];
}

interface Cells {
  values: (number | null)[];
  text_columns: { column: number; values: string[] }[];
  hits: number[];
  labels: string[];
  label_shares: number[];
}

/** Response types by method name. */
interface Responses {
  ListModels: { models: ModelInfo[]; problems: string[] };
  ListVersions: { versions: ModelInfo[] };
  ListJobs: { jobs: JobEvent[] };
  GetDrift: Drift;
  GetClusters: { clusters: Cluster[] };
  GetCells: Cells;
}
