-- Writes that wait for the script's commit, so that a script which fails before then has made none of them.
-- Hashes are named without the prefix.
local staged, counts, afterwards, announcements = {}, {}, {}, {}
local wake = false

-- Sets a field of a hash, or deletes it if the text is false.
local function stage(hash, field, text)
  local fields = staged[hash]
  if fields then fields[field] = text else staged[hash] = { [field] = text } end
end

-- A field as it will be after the commit, or false.
local function read_field(hash, field)
  local text = staged[hash] and staged[hash][field]
  if text == nil then return call('HGET', P .. hash, field) end
  return text
end

-- A script that stages nothing leaves no receipt, unless it asks for one.
local function keep_receipt()
  stage('meta', ARGV[4], '')
end

local function add_to_stats(field, amount)
  counts[field] = (counts[field] or 0) + amount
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

local function write_in_batches(command, key, words)
  for first = 1, #words, 2000 do call(command, key, unpack(words, first, math.min(first + 1999, #words))) end
end

local function write_staged()
  local deletions = {}
  for hash, fields in pairs(staged) do
    local kept, size = {}, 0
    for field, text in pairs(fields) do
      if text then
        kept[size + 1], kept[size + 2], size = field, text, size + 2
      elseif deletions[hash] then
        deletions[hash][#deletions[hash] + 1] = field
      else
        deletions[hash] = { field }
      end
    end
    write_in_batches('HSET', P .. hash, kept)
  end
  for hash, fields in pairs(deletions) do write_in_batches('HDEL', P .. hash, fields) end
end
