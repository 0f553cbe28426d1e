-- Opens every script, and holds the only names that all modules share. loader.py adds `require`, and from
-- constants.py the tables SHARED and DEFAULT and `has_state_types`. records.py explains each record.
-- KEYS: the key of `meta`, and in a cluster one more (see connection/keys.py). All others start as that one does.
-- ARGV: key prefix; the time in ms, or '' for the server's clock; the request as JSON; the field of the sender's
-- receipt and the request's number (see transaction.lua); RQ's key prefix; the script's file; then raw texts.
-- A script answers with one JSON text.
local call, encode, decode = redis.call, cjson.encode, cjson.decode
local prefix, request = ARGV[1], decode(ARGV[3])

local now = tonumber(ARGV[2])
if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local P, RQ = string.sub(KEYS[1], 1, -5), ARGV[6]
-- For the last three, see losses/loss.lua, queue/lacking.lua and queue/pauses.lua.
local format, receipt, fenced, lacking_tasks, paused = unpack(call('HMGET', KEYS[1], 'format', ARGV[4], 'fenced', 'lacking', 'pauses'))
if format and format ~= SHARED.FORMAT and not request.migrating then
  return redis.error_reply('JOBTICK_FORMAT ' .. format)
end

-- Stands in for a table that is absent. Nothing writes to it.
local NONE = {}

-- The table in a stored JSON text, or nil if the text is absent or damaged.
local function parse(text)
  if not text then return nil end
  local ok, value = pcall(decode, text)
  if ok and type(value) == 'table' then return value end
end

-- The fields of a schedule's or a run's definition that scripts decide by.
local function policy(record)
  return record.policy or NONE
end

-- A text that came beside the request, by its place from 1.
local function raw_text(place)
  return place and ARGV[7 + place]
end

local function answer(reply)
  reply.now = now
  return encode(reply)
end
