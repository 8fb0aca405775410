// The shapes that the server sends. See chi/client/view/items.py and frontends/web/stores/summaries.py.

type Child = Node | string | number | false | null | undefined | Child[];

interface ImageRef {
  file: string;
  name?: string;
  /** Only this browser has it so far, under the key `file`. */
  local?: boolean;
}

interface Citation {
  text: string;
  path: string;
  first: number;
  last: number;
}

interface Task {
  id: string;
  command: string;
  status: string;
  ports: number[];
  tail: string;
}

interface Memory {
  name: string;
  scope: string;
  kind: string;
  description: string;
  muted: boolean;
  from: string | null;
  note?: { state: string; why: string };
}

interface Asked {
  id: string;
  kind?: string;
  header?: string;
  question: string;
  options: string[];
  multi_select: boolean;
  allow_freeform: boolean;
  plan?: unknown;
  relay?: { child_id: string };
  approval?: {
    tool: string;
    parts?: { above?: string; subject: string; below?: string };
    command?: string;
    paths?: string[];
    cwd: string;
    reason: string;
    preview?: string;
  };
}

interface TextItem {
  id: string;
  text: string;
}

interface PromptItem extends TextItem {
  type: "prompt";
  sender: string | null;
  joined: boolean;
  input_id: string | null;
  images: ImageRef[];
  files: string[];
}

interface Rendered {
  html?: string;
  done?: string;
  open?: string;
  rest?: string;
  kept_rows?: number;
  held?: boolean;
}

interface AnswerItem extends TextItem, Rendered {
  type: "answer";
  streaming: boolean;
  dropped: string | null;
  citations?: Citation[];
}

interface ThinkingItem extends TextItem {
  type: "thinking";
  streaming: boolean;
}

interface CallItem extends TextItem {
  type: "call";
  name: string;
  kind: string;
  label: string;
  arguments: Record<string, unknown> | string | null;
  step: number;
  status: string;
  exit_code: number | null;
  seconds: number | null;
  diff: string;
  added: number;
  removed: number;
  images: ImageRef[];
  failed: boolean;
  more: boolean;
}

interface QuestionItem extends TextItem {
  type: "question";
  question: Asked;
  state: string;
  selected: string[];
}

interface NoticeItem extends TextItem {
  type: "notice";
  kind: string | null;
  level: string;
  source: string | null;
}

interface CardItem extends Rendered {
  type: "card";
  id: string;
  title: string;
  body: string;
  level: string;
  source: string | null;
  actions: { label: string; command: string }[];
}

interface ProgressItem {
  type: "progress";
  id: string;
  parent: string | null;
  label: string;
  state: string;
  detail: string;
  citations?: Citation[];
}

interface CommandItem extends TextItem {
  type: "command";
  line: string;
  failed: boolean;
  running: boolean;
  exit_code?: number | null;
}

interface PlanItem {
  type: "plan";
  id: string;
  planning: boolean;
  steps: string[];
  done: number;
}

interface EndingItem {
  type: "ending";
  id: string;
  status: string;
  seconds: number;
  reason: string;
  stopped_by: string | null;
  rolled_back: boolean;
  work: string;
  changed: string[];
  check: { command: string; passed: boolean } | null;
}

type Item =
  | PromptItem
  | AnswerItem
  | ThinkingItem
  | CallItem
  | QuestionItem
  | NoticeItem
  | CardItem
  | ProgressItem
  | CommandItem
  | PlanItem
  | EndingItem;

type Growth = { type: "grew" } & TextItem & Rendered;
type Change = Growth | { type: "put"; item: Item };

interface Summary {
  id: string;
  title: string;
  status: string;
  model_name: string;
  working_directory: string;
  updated_at: string;
  last_prompt: string;
  recap: string | null;
  archived: boolean;
  delegate: boolean;
  parent_id: string | null;
  ctx_pct: number | null;
  owner: string | null;
  worker_version: string | null;
  pending_question: Asked | null;
  pending_card: CardItem | null;
  used_memory_names: string[];
  preloaded_memory_names: string[];
  tokens: Record<string, number | null> | null;
  last_turn: { outcome: string; ended_at: string; seconds?: number; stopped_by?: string } | null;
  hits?: { snippet: string }[];
}

interface Details extends Summary {
  approve?: string;
  read_only: boolean;
  duration_ms: number | null;
  sandbox?: { level: string | null; text: string };
  context: { used_tokens: number; window_tokens: number } | null;
  memory_index: Record<string, { tokens: number }> | null;
  llm_context: { strategy: string[]; apply: string; budget_tokens: number } | null;
}

interface Queued {
  enqueued_id: string;
  prompt: string;
  /** Without the files and the template that `prompt` may hold. */
  typed: string;
  images: ImageRef[];
}

interface SessionState {
  session: Details;
  queued: Queued[];
  returned: Queued[];
  live: boolean;
  running: boolean;
  /** It is empty while neither a turn nor a slow command runs. */
  doing: string;
  seconds: number | null;
  status: {
    model?: string;
    title?: string;
    approve?: string;
    context_used?: number;
    context_window?: number;
    tokens_per_second?: number;
    children?: number;
  };
}

interface Page {
  items: Item[];
  before: number | null;
}

type WorkerEvent =
  | { type: "command_finished"; command_id: string; switch_to: string | null; draft: string | null }
  | { type: "turn_ended"; returned: string[] }
  | { type: "worker_left"; reason: string };

type SessionFrame = { session_id: string } & (
  | ({ type: "snapshot"; state: SessionState } & Page)
  | { type: "changes"; changes: Change[] }
  | { type: "state"; state: Partial<SessionState> }
  | { type: "event"; event: WorkerEvent }
  | { type: "problem"; gone: boolean; detail: string }
);

type Frame = SessionFrame | { type: "ping" } | { type: "list"; changed: Summary[] };

interface Info {
  installed: string;
  cwd: string;
  home: string;
  project: string | null;
  view: string;
  default_model: string | null;
  annotate_presets: string[];
}

interface Draft {
  text: string;
  images: ImageRef[];
}

interface View {
  element: HTMLElement;
  focus(): void;
  /** Sessions have changed. */
  refresh?(): void;
  close?(): void;
}
