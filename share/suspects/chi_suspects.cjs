// Prints the lines that failing tests run and passing ones seldom do, scored as in chi_suspects.py.
//
// Node loads it before the user's test runner. Whatever the runner, a test is taken to end where a
// line of output says that it passed or failed.

const fs = require("node:fs");
const inspector = require("node:inspector");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

const MAX_LINES = 50;
const ROOT = process.cwd() + path.sep;
const PASSED = /^\s*(ok |[✓✔√] )/m;
const FAILED = /^\s*(not ok |[✗✖×] |\d+\) )/m;

const session = new inspector.Session();
const failedRuns = new Map();
const allRuns = new Map();
const lineStarts = new Map();
let failedTests = 0;
// Several assertions may follow one call, so a result with no new lines is about the last ones.
let test = { lines: [], failed: false };

function ownFile(url) {
  const file = url.startsWith("file:") ? fileURLToPath(url) : url;
  const inside = file.slice(ROOT.length);
  return file.startsWith(ROOT) && !/node_modules|test|spec/.test(inside) ? inside : "";
}

/** The offset of each line's first character that isn't a space. */
function startsOf(file) {
  if (!lineStarts.has(file)) {
    const lines = fs.readFileSync(ROOT + file, "utf8").matchAll(/^[ \t]*/gm);
    lineStarts.set(
      file,
      Array.from(lines, (line) => line.index + line[0].length),
    );
  }
  return lineStarts.get(file);
}

/** The lines that have run since the last call, as `file:number`. */
function takeLines() {
  const lines = [];
  session.post("Profiler.takePreciseCoverage", (_error, coverage) => {
    for (const script of coverage?.result ?? []) {
      const file = ownFile(script.url);
      if (!file || !fs.existsSync(ROOT + file)) continue;
      // Ranges nest, and the smallest one that holds a line has its count.
      const ranges = script.functions.flatMap((one) => one.ranges);
      ranges.sort((a, b) => a.endOffset - a.startOffset - (b.endOffset - b.startOffset));
      startsOf(file).forEach((start, at) => {
        const range = ranges.find((one) => one.startOffset <= start && start < one.endOffset);
        if (range?.count) lines.push(`${file}:${at + 1}`);
      });
      // A branch that starts within a line counts apart, as the line may run in every test.
      for (const range of ranges.filter((one) => one.count)) {
        const number = startsOf(file).findLastIndex((start) => start <= range.startOffset) + 1;
        lines.push(`${file}:${number} from ${range.startOffset}`);
      }
    }
  });
  return lines;
}

function countTest() {
  if (test.failed) failedTests += 1;
  for (const line of test.lines) {
    allRuns.set(line, (allRuns.get(line) ?? 0) + 1);
    if (test.failed) failedRuns.set(line, (failedRuns.get(line) ?? 0) + 1);
  }
}

function hear(output) {
  const failed = FAILED.test(output);
  if (!failed && !PASSED.test(output)) return;
  const lines = takeLines();
  if (lines.length) {
    countTest();
    test = { lines, failed };
  }
  test.failed ||= failed;
}

function report() {
  countTest();
  const scores = new Map();
  for (const [place, runs] of failedRuns) {
    const line = place.replace(/ from \d+$/, "");
    const score = runs / Math.sqrt(failedTests * allRuns.get(place));
    scores.set(line, Math.max(score, scores.get(line) ?? 0));
  }
  // A long output is cut in its middle, so the likeliest come last.
  for (const [line, score] of [...scores].sort((a, b) => a[1] - b[1]).slice(-MAX_LINES)) {
    fs.writeSync(1, `chi-suspect ${line} ${score.toFixed(3)}\n`);
  }
}

session.connect();
session.post("Profiler.enable");
session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = (output, ...rest) => {
  hear(String(output));
  return write(output, ...rest);
};
// A test that throws may end the process with no line of its own.
process.on("uncaughtExceptionMonitor", () => hear("not ok "));
process.on("exit", report);
