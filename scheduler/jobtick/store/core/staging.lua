-- Writes that wait for the script's commit, so that a script which fails before then has made none of them.
-- Hashes are named without the prefix.
local staged, afterwards, announcements = {}, {}, {}
-- Commands that take back a failed script's changes, where no record describes them or a repair would come too late.
local undo = {}
local wake = false
-- By default a script leaves a receipt if it stages anything. It sets this to say otherwise.
local needs_receipt = nil
-- Work that is best done once for all, when the script has made its changes: a function that moves the lines, if
-- those are included, and then a set of functions that need no order.
local before_commit, last_steps = nil, nil
-- Fields that have been read ahead, by hash.
local fetched = nil

local function at_commit(work)
  last_steps = last_steps or {}
  last_steps[work] = true
end

-- Sets a field of a hash, or deletes it if the text is false.
local function stage(hash, field, text)
  local fields = staged[hash]
  if fields then fields[field] = text else staged[hash] = { [field] = text } end
end

-- A field as it will be after the commit, or false.
local function read_field(hash, field)
  local text = staged[hash] and staged[hash][field]
  if text == nil and fetched then text = fetched[hash] and fetched[hash][field] end
  if text == nil then return call('HGET', P .. hash, field) end
  return text
end

-- Reads many fields with one command, for `read_field` to give out.
local function fetch(hash, fields)
  if not fields[1] then return end
  fetched = fetched or {}
  local known, texts = fetched[hash] or {}, call('HMGET', P .. hash, unpack(fields))
  for index = 1, #fields do known[fields[index]] = texts[index] end
  fetched[hash] = known
end

local function keep_receipt()
  needs_receipt = true
end

-- For a command that must not take effect unless the records do.
local function after_commit(...)
  afterwards[#afterwards + 1] = { ... }
end

-- A ticker sleeps for a second at most, so it need not hear of anything much later than that.
local function wake_for(time)
  wake = wake or time < now + 1500
end

-- A server at its `maxmemory` refuses a script only if the first write is one that can add data. Scripts that
-- a backlog needs in order to shrink open with this write, which adds and removes nothing.
local function go_on_when_full()
  call('HDEL', P .. 'meta', '')
end

-- What Redis says if it takes no write that adds data, or nil. Once a script has written, a full server takes any.
local function refusal_to_write()
  local ok, fault = pcall(call, 'ZADD', P .. 'never', 'XX', 0, '')
  if not ok then return type(fault) == 'table' and fault.err or tostring(fault) end
end

local function write_in_batches(command, key, words)
  for first = 1, #words, 2000 do call(command, key, unpack(words, first, math.min(first + 1999, #words))) end
end

local function write_staged()
  local words, deleting = {}, false
  for hash, fields in pairs(staged) do
    local size = 0
    for field, text in pairs(fields) do
      if text then words[size + 1], words[size + 2], size = field, text, size + 2 else deleting = true end
      if size == 2000 then
        call('HSET', P .. hash, unpack(words, 1, size))
        size = 0
      end
    end
    if size > 0 then call('HSET', P .. hash, unpack(words, 1, size)) end
  end
  if not deleting then return end
  for hash, fields in pairs(staged) do
    local gone = {}
    for field, text in pairs(fields) do
      if not text then gone[#gone + 1] = field end
    end
    write_in_batches('HDEL', P .. hash, gone)
  end
end
