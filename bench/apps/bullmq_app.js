// BullMQ. `serve IN_FLIGHT` runs jobs; `register ORDER` adds job schedulers (see bench/order.py);
// `enqueue COUNT` adds jobs; `flow COUNT` adds a parent with children.
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { FlowProducer, Queue, Worker } = require("bullmq");

const connection = { host: "127.0.0.1", port: Number(process.env.BENCH_PORT) };
const BULK_IN_FLIGHT = 250;
const CHUNK = 1000;

const now = () => (performance.timeOrigin + performance.now()) / 1000;

function serve(concurrency) {
  const ledger = fs.openSync(process.env.BENCH_LEDGER, "a");
  const record = (job) => {
    fs.writeSync(ledger, `${now().toFixed(6).padStart(17)} ${String(job.data.user).padStart(9)}\n`);
  };
  const work = async (job) => {
    if (job.name === "parent") job.data.user = Object.keys(await job.getChildrenValues()).length;
    record(job);
    if (job.data.seconds) {
      await sleep(job.data.seconds * 1000);
      record(job);
    }
    return null;
  };
  new Worker("jobs", work, { connection, concurrency });
}

async function register(order) {
  const queue = new Queue("jobs", { connection });
  const data = (user) => (order.waits ? { user, seconds: order.waits } : { user });
  const upsert = (user) =>
    queue.upsertJobScheduler(`digest:user:${user}`, { pattern: order.cron }, { name: "record", data: data(user) });
  const upsertRange = (next, end) => {
    const lane = async () => {
      while (next < end) await upsert(next++);
    };
    return Promise.all(Array.from({ length: order.bulk ? BULK_IN_FLIGHT : 1 }, lane));
  };

  await upsertRange(0, order.warm_up);
  const started = performance.now();
  await upsertRange(order.warm_up, order.count);
  console.log((performance.now() - started) / 1000);
  await queue.close();
}

async function enqueue(count) {
  const queue = new Queue("jobs", { connection });
  await queue.waitUntilReady();
  const began = now();
  for (let first = 0; first < count; first += CHUNK) {
    const length = Math.min(CHUNK, count - first);
    await queue.addBulk(Array.from({ length }, (_, n) => ({ name: "record", data: { user: first + n } })));
  }
  console.log(began);
  await queue.close();
}

async function flow(count) {
  const flows = new FlowProducer({ connection });
  await flows.waitUntilReady();
  const began = now();
  const children = Array.from({ length: count }, (_, user) => ({ name: "record", queueName: "jobs", data: { user } }));
  await flows.add({ name: "parent", queueName: "jobs", data: {}, children });
  console.log(began);
  await flows.close();
}

if (process.argv[2] === "register") register(JSON.parse(process.argv[3]));
else if (process.argv[2] === "enqueue") enqueue(Number(process.argv[3]));
else if (process.argv[2] === "flow") flow(Number(process.argv[3]));
else serve(Number(process.argv[3]));
