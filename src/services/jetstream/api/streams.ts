import { isValidFilter, overlaps } from "../../../core/message/subject.ts";
import { fromWire, toWire } from "../../../core/message/text.ts";
import { purge, syncPurge } from "../../../log/index/purge.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import { Search } from "../../../log/index/search.ts";
import {
  ApiError,
  badRequest,
  check,
  failure,
  invalidStream,
  malformed,
  nameMismatch,
  sealed,
} from "../errors.ts";
import * as json from "../json.ts";
import { completeConfig, type StreamConfig, streamRequest } from "../stream/config.ts";
import { contradictsItself, findOne, getRequest, isEmpty } from "../stream/lookup.ts";
import { type Call, INFOS_PER_PAGE, NAMES_PER_PAGE, type Operation, pageOf } from "./call.ts";
import { type Json, streamInfo } from "./info.ts";

const SUBJECTS_PER_PAGE = 100_000, MAX_DELETED_LISTED = 100_000;

const listRequest = json.object({ offset: json.integer, subject: json.text });
const infoRequest = json.object({
  offset: json.integer,
  deleted_details: json.flag,
  subjects_filter: json.text,
});
const purgeRequest = json.object({ seq: json.unsigned, filter: json.text, keep: json.unsigned });
const deleteRequest = json.object({ seq: json.unsigned, no_erase: json.flag });

export const STREAM_OPERATIONS: Record<string, Operation> = {
  "STREAM.CREATE": { type: "stream_create", names: [1, 1], run: create },
  "STREAM.UPDATE": { type: "stream_update", names: [1, 1], run: update },
  "STREAM.DELETE": { type: "stream_delete", names: [1, 1], run: remove },
  "STREAM.INFO": { type: "stream_info", names: [1, 1], run: info },
  "STREAM.NAMES": { type: "stream_names", names: [0, 0], run: names },
  "STREAM.LIST": { type: "stream_list", names: [0, 0], run: list },
  "STREAM.PURGE": { type: "stream_purge", names: [1, 1], run: purgeStream },
  "STREAM.MSG.GET": { type: "stream_msg_get", names: [1, 1], run: getMessage },
  "STREAM.MSG.DELETE": { type: "stream_msg_delete", names: [1, 1], run: deleteMessage },
};

function configIn({ names: [name], body }: Call): StreamConfig {
  const request = json.readJson(streamRequest, body);
  if (request.name !== name) throw nameMismatch();
  check([/[\\/]/.test(name), 10128, "Stream name can not contain path separators"]);
  return completeConfig(request);
}

async function create(call: Call): Promise<Json> {
  const config = configIn(call);
  if (config.sealed) throw invalidStream("stream configuration for create can not be sealed");
  if (config.mirror_direct && !config.mirror) {
    throw invalidStream("stream has no mirror but does have mirror direct");
  }
  return { ...streamInfo(call.site, await call.catalog.create(config)), did_create: true };
}

async function update(call: Call): Promise<Json> {
  return streamInfo(call.site, await call.catalog.update(configIn(call)));
}

async function remove({ catalog, names: [name] }: Call): Promise<Json> {
  await catalog.delete(name);
  return { success: true };
}

async function info({ site, catalog, names: [name], body }: Call): Promise<Json> {
  const { offset, deleted_details, subjects_filter } = json.readJson(infoRequest, body);
  const hosted = await catalog.find(name),
    { index } = hosted.stream,
    answer = { ...streamInfo(site, hosted), cluster: { leader: site.name } };
  if (deleted_details && answer.state.num_deleted) answer.state.deleted = deletedIn(index);
  const ids = subjects_filter ? new Search(index, [toWire(subjects_filter)]).subjects() : [];
  if (ids.length === 0) return { total: 0, offset: 0, limit: 0, ...answer };
  const { subjects } = index, all = ids.map((id) => subjects.nameOf(id));
  const [page, paging] = pageOf(all, offset, SUBJECTS_PER_PAGE);
  answer.state.subjects = Object.fromEntries(
    (page as typeof all).map((each) => [fromWire(each), subjects.countOf(subjects.findText(each))]),
  );
  return { ...paging, ...answer };
}

function deletedIn(index: MessageIndex): number[] {
  const deleted: number[] = [];
  let next = index.first;
  const listUpTo = (offset: number): boolean => {
    while (next < offset && deleted.length < MAX_DELETED_LISTED) deleted.push(next++);
    next = offset + 1;
    return deleted.length < MAX_DELETED_LISTED;
  };
  index.walk(index.first, index.last, listUpTo);
  listUpTo(index.last + 1);
  return deleted;
}

function namesFor({ catalog, body }: Call, limit: number): [string[], Json] {
  const { offset, subject } = json.readJson(listRequest, body);
  const fitting = catalog.configs()
    .filter(({ subjects }) => !subject || subjects?.some((each) => overlaps(each, subject)));
  return pageOf(fitting.map(({ name }) => name), offset, limit);
}

function names(call: Call): Json {
  const [page, paging] = namesFor(call, NAMES_PER_PAGE);
  return { ...paging, streams: page.length > 0 ? page : null };
}

async function list(call: Call): Promise<Json> {
  const { site, catalog } = call, [page, paging] = namesFor(call, INFOS_PER_PAGE);
  for (const name of page) if (catalog.fixed.has(name)) await catalog.find(name);
  const hosted = page.flatMap((name) => catalog.hosted.get(name) ?? []);
  return { ...paging, streams: hosted.map((each) => streamInfo(site, each)) };
}

async function purgeStream({ catalog, names: [name], body }: Call): Promise<Json> {
  const request = json.readJson(purgeRequest, body);
  if ((request.seq && request.keep) || !isValidFilter(request.filter ?? ">")) throw malformed();
  const { stream, consumers } = await catalog.find(name);
  if (stream.config.sealed) throw sealed();
  if (stream.config.deny_purge) throw failure(10110, "stream purge not permitted");
  const purged = purge(stream.index, request);
  for (const consumer of consumers.all()) consumer.notePurged();
  await syncPurge(stream.storage);
  return { success: true, purged };
}

async function getMessage({ catalog, names: [name], body }: Call): Promise<Json> {
  const request = json.readJson(getRequest, body);
  const isMany = request.batch || request.max_bytes || request.multi_last;
  if (isMany || isEmpty(request) || contradictsItself(request)) throw malformed();
  const { stream } = await catalog.find(name),
    found = stream.index.read(findOne(stream.index, request));
  if (!found) throw new ApiError(404, 10037, "no message found");
  return {
    message: {
      subject: fromWire(found.subject()),
      seq: found.offset,
      hdrs: found.headers().toBase64() || undefined,
      data: found.payload().toBase64() || undefined,
      time: json.formatTime(stream.dateOf(found.stamp)),
    },
  };
}

async function deleteMessage({ catalog, names: [name], body }: Call): Promise<Json> {
  const { seq, no_erase } = json.readJson(deleteRequest, body);
  if (seq === undefined) throw malformed();
  const { stream } = await catalog.find(name), { index, config } = stream;
  if (config.sealed) throw sealed();
  if (config.deny_delete) throw failure(10057, "message delete not permitted");
  if (!(no_erase ? index.remove(seq) : stream.indexed.erase(seq))) {
    const isInside = config.storage === "memory" || (seq >= index.first && seq <= index.last);
    if (isInside) throw badRequest(10043, `sequence ${seq} not found`);
    throw failure(10057, seq > index.last ? "stream store EOF" : "no message found");
  }
  await stream.journal.sync();
  return { success: true };
}
