-- Opens every script: the request, the clock, the keys and the format check.
-- KEYS: the key of `meta`, and in a cluster one more (see connection/keys.py). All others start as that one does.
-- ARGV: key prefix; the time in ms, or '' for the server's clock; the request as JSON; the field of the sender's
-- receipt and the request's number (see transaction.lua); RQ's key prefix; then raw texts.
-- A script answers with one JSON text.
-- Names under STATE, KIND, DEFAULT and SHARED are filled in from constants.py. records.py explains each record.
local call, encode, decode = redis.call, cjson.encode, cjson.decode
local prefix, request = ARGV[1], decode(ARGV[3])

local now = tonumber(ARGV[2])
if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local P, RQ = string.sub(KEYS[1], 1, -5), ARGV[6]
local format, receipt = unpack(call('HMGET', KEYS[1], 'format', ARGV[4]))
if format and format ~= SHARED.FORMAT and not request.migrating then
  return redis.error_reply('JOBTICK_FORMAT ' .. format)
end

-- Scores in the due set for schedules that have no next slot. No real time comes near them.
local PAUSED, FINISHED = '1000000000000000', '2000000000000000'

-- The table in a stored JSON text, or nil if the text is absent or damaged.
local function parse(text)
  if not text then return nil end
  local ok, value = pcall(decode, text)
  if ok and type(value) == 'table' then return value end
end

-- A text that came beside the request, by its place from 1.
local function raw_text(place)
  return place and ARGV[6 + place]
end

local function answer(reply)
  reply.now = now
  return encode(reply)
end
