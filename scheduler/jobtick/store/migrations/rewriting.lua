-- Gives tasks their new names in the lists, the stream and the routes' hashes. These cannot be changed in place, so
-- the commands that rewrite each are first stored in the hash `migration`, and can be sent any number of times.
local staging, with_owner = require('core/staging'), require('migrations/format_2').with_owner
local rewriting = {}

-- A key of another type is not the one that is meant. It may be under a longer prefix, such as `jobs:notices`.
local function read(command, key, ...)
  local ok, found = pcall(call, command, key, ...)
  if ok then return found end
  if not string.find(require('core/commands').error_text(found), 'WRONGTYPE', 1, true) then error(found, 0) end
end

local function plan(place, commands)
  if not commands[1] then return end
  place.planned = place.planned + 1
  staging.set('migration', tostring(place.planned), encode(commands))
end

local function rewrite_list(key, new_key, convert, seconds)
  local commands, changed = { { 'DEL', key, new_key } }, key ~= new_key
  for _, item in ipairs(read('LRANGE', key, 0, -1) or NONE) do
    local new = convert(item)
    commands[#commands + 1], changed = { 'RPUSH', new_key, new }, changed or new ~= item
  end
  commands[#commands + 1] = seconds and { 'EXPIRE', new_key, seconds }
  return changed and commands or NONE
end

local function announcement_with_owner(text)
  local entry = parse(text)
  if not entry or with_owner(entry.incident) == entry.incident then return text end
  entry.incident = with_owner(entry.incident)
  return encode(entry)
end

local function rewrite_alert_keys(key)
  local commands, fields = {}, read('HGETALL', key) or NONE
  for index = 1, #fields, 2 do
    local kind, name = string.match(fields[index], '^([%a-]+):\t(.*)$')
    if kind then
      commands[#commands + 1] = { 'HSET', key, 'task:' .. kind .. ':' .. name, fields[index + 1] }
      commands[#commands + 1] = { 'HDEL', key, fields[index] }
    end
  end
  return commands
end

-- Format 1 kept no record of what a route was sent, and format 2 marked that it did with `words`.
local function rewrite_progress(key)
  local progress = read('HGET', key, 'progress')
  if not progress then return NONE end
  progress = string.gsub(progress, '"key": "([%a-]+):\\t', '"key": "task:%1:')
  local marked, count = string.gsub(progress, ', "words": true}$', '}')
  return { { 'HSET', key, 'progress', count > 0 and marked or (string.gsub(progress, '}$', ', "position_only": true}')) } }
end

local function commands_for(key)
  local kind, name = string.match(string.sub(key, #P + 1), '^(%a+):(.*)$')
  if kind == 'removed' and string.sub(name, 1, 1) == '\t' then
    return rewrite_list(key, P .. 'task:removed:' .. string.sub(name, 2), with_owner, 86400)
  elseif kind == 'notices' or kind == 'ended' then
    return rewrite_list(key, key, with_owner, kind == 'ended' and 60 or 86400)
  elseif kind == 'told' or kind == 'route' then
    local commands = { { 'PERSIST', key }, { 'ZADD', P .. 'expiring', now + SHARED.ROUTE_KEPT_FOR, 'route ' .. name } }
    for _, words in ipairs((kind == 'told' and rewrite_alert_keys or rewrite_progress)(key)) do commands[#commands + 1] = words end
    return commands
  end
  return key == P .. 'unannounced' and rewrite_list(key, key, announcement_with_owner) or NONE
end

function rewriting.plan_keys(place)
  local cursor, keys = unpack(call('SCAN', place.cursor, 'MATCH', P .. '*', 'COUNT', 1000))
  for _, key in ipairs(keys) do plan(place, commands_for(key)) end
  place.cursor = cursor
  return cursor ~= '0'
end

-- Entries keep their ids, which routes have as their positions.
function rewriting.plan_stream(place)
  local key, first = P .. 'alerts', place.cursor == '0'
  local entries, commands = read('XRANGE', key, first and '-' or '(' .. place.cursor, '+', 'COUNT', 200) or NONE, {}
  if first and entries[1] then commands[1] = { 'DEL', key } end
  for _, entry in ipairs(entries) do
    local words = entry[2]
    words[6], place.cursor = words[6] and with_owner(words[6]), entry[1]
    commands[#commands + 1] = { 'XADD', key, entry[1], unpack(words) }
  end
  plan(place, commands)
  return #entries == 200
end

function rewriting.carry_out(place)
  local number = tonumber(place.cursor) + 1
  for _, words in ipairs(parse(staging.get('migration', tostring(number))) or NONE) do
    local sent = words[1] == 'XADD' and call('XRANGE', words[2], words[3], words[3])[1]
    if not sent then call(unpack(words)) end
  end
  staging.set('migration', tostring(number), false)
  place.cursor = tostring(number)
  return number < place.planned
end

return rewriting
