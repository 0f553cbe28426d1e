-- The frame of every script that changes records. It deals with the two things that Redis leaves to us.
--
-- A script that fails keeps the writes that it has made. So records are written last, together. Before that a
-- script touches only indexes (sets, lists and RQ's jobs), which upkeep/repair.lua can rebuild from the records.
-- If it fails, it names the records that it was working on as suspects.
--
-- A client whose reply is lost sends its request again. So each connection numbers its requests, and the answer
-- to its latest change is kept as a receipt: 'NUMBER TIME ANSWER'.
local staging, records = require('core/staging'), require('core/records')
local committing, gathered, redis_call = false, staging.gathered, call

-- From here on, every module's commands come after the writes that `staging.write` has gathered for their key.
call = function(command, key, ...)
  if gathered[key] then staging.send(key) end
  return redis_call(command, key, ...)
end

local function write_records()
  for hash, fields in pairs(staging.changes) do
    for field, text in pairs(fields) do
      if text then staging.write('HSET', P .. hash, field, text) end
    end
  end
  for key in pairs(gathered) do staging.send(key) end
  for hash, fields in pairs(staging.changes) do
    for field, text in pairs(fields) do
      if not text then staging.write('HDEL', P .. hash, field) end
    end
  end
  for key in pairs(gathered) do staging.send(key) end
end

local function commit(reply)
  for _, step in ipairs(staging.before) do
    staging.before[step] = nil
    step()
  end
  for key in pairs(gathered) do staging.send(key) end
  records.stage()
  local text = answer(reply)
  if next(staging.changes) or staging.after[1] or staging.undo[1] then
    if not receipt then require('core/receipts').drop_old() end
    staging.set('meta', ARGV[4], ARGV[5] .. ' ' .. now .. ' ' .. text)
  end
  committing = true
  write_records()
  return text
end

-- One step that fails does not keep the others from being taken. Answers its fault.
local function finish()
  local fault
  for _, step in ipairs(staging.after) do
    local ok, result
    if type(step[1]) == 'function' then ok, result = pcall(unpack(step)) else ok, result = pcall(call, unpack(step)) end
    if not ok then fault = result end
  end
  return fault
end

-- Runs before the stack unwinds. Redis has no debug library, but `error` can tell the line of any level.
local function locate(fault)
  local text = require('core/commands').error_text(fault)
  for level = 3, 7 do
    local _, place = pcall(error, '', level)
    if place ~= '' then text = text .. ' < ' .. string.gsub(place, ': $', '') end
  end
  return text
end

-- `change` answers the reply.
return function(change)
  if receipt then
    local number, start = string.match(receipt, '^(%d+) %d+ ()')
    if number == ARGV[5] then return string.sub(receipt, start) end
    -- The first sending of an older request has arrived late. Nobody waits for this answer.
    if tonumber(number) > tonumber(ARGV[5]) then return '{}' end
  end
  local ok, text = xpcall(function() return commit(change()) end, locate)
  -- Some records may be written already, so the rest must follow.
  local committed = ok or (committing and pcall(write_records))
  local fault = committed and finish()
  if ok and not fault then return text end
  return require('core/suspects').fail(ok and fault or text, committed)
end
