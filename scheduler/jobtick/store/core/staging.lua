-- How a script writes. Records are fields of hashes, which are named without the prefix. `set` stages a change to one,
-- so that a script which fails has made none. Indexes are written at once, with `call` or `write`.
local staging = { changes = {}, before = {}, after = {}, undo = {}, gathered = {}, known = {}, calls = 0 }
local changes, gathered, known, redis_call = staging.changes, staging.gathered, staging.known, call

-- Sets a field, or deletes it if the text is false.
function staging.set(hash, field, text)
  local fields = changes[hash]
  if fields then fields[field] = text else changes[hash] = { [field] = text } end
end

-- A field as it will be after the commit, or false.
function staging.get(hash, field)
  local text = changes[hash] and changes[hash][field]
  if text == nil then text = known[hash] and known[hash][field] end
  if text == nil then return call('HGET', P .. hash, field) end
  return text
end

function staging.send(key)
  local words = gathered[key]
  gathered[key] = false
  redis_call(unpack(words))
end

function staging.send_all()
  for key, words in pairs(gathered) do
    if words then staging.send(key) end
  end
end

-- For a command that takes any number of words, or of pairs, and whose answer is not wanted. The first write to a key
-- goes out at once. A batch's further ones go out as one command, at the commit or before any `call` on that key.
function staging.write(command, key, word, second)
  local words = gathered[key]
  if words == nil then
    gathered[key] = false
    if second then redis_call(command, key, word, second) else redis_call(command, key, word) end
  elseif words and words[1] == command and not words[2000] then
    local size = #words
    words[size + 1], words[size + 2] = word, second
  else
    if words then staging.send(key) end
    gathered[key] = { command, key, word, second }
  end
end

-- For work that is best done once, when the script has made its other changes.
function staging.before_commit(step)
  local steps = staging.before
  if not steps[step] then steps[step], steps[#steps + 1] = true, step end
end

-- For a command, or a function and its arguments, that must not take effect unless the records do.
function staging.after_commit(...)
  staging.after[#staging.after + 1] = { ... }
end

-- For a command that puts back what the script has taken, where no record would tell a repair to.
function staging.on_failure(...)
  staging.undo[#staging.undo + 1] = { ... }
end

-- Whether the script has done as much as one call should. A loop asks this if its steps can each do any amount, such as
-- ending a run that has many followers. So its budget counts all that it does.
function staging.is_spent()
  return staging.calls > 5000
end

-- A server at its `maxmemory` refuses a script only if the first write is one that can add data. Scripts that
-- a backlog needs in order to shrink open with this write, which adds and removes nothing.
function staging.go_on_when_full()
  call('HDEL', KEYS[1], '')
end

return staging
