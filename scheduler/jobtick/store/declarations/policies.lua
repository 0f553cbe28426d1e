-- A policy has the values in force. It tells which of them were given, so that a declaration can fill the rest:
--   declared    the version of the declaration that it has
--   filled      the names of the values that were not given
--   fixed       the names that were given, though with their default values, which a policy leaves out
--   unused_key  a `rate_key` that was given with no `rate`
local policies = {}

local function has(names, name)
  return names and string.find(' ' .. names .. ' ', ' ' .. name .. ' ', 1, true)
end

-- A copy with only what was given. `name` is the task's, which is the default for `rate_key`.
function policies.given(rules, name)
  local given = {}
  for field, value in pairs(rules or NONE) do
    if not has(rules.filled, field) then given[field] = value end
  end
  if given.rate_key == name and not has(given.fixed, 'rate_key') then given.rate_key = nil end
  given.declared, given.filled = nil, nil
  return given
end

-- The policy of a run or schedule of the task `name`, under this entry or none. It is nil if it would be empty.
function policies.fill(rules, name, entry)
  local new, declared, filled = policies.given(rules, name), (entry or NONE).policy or NONE, {}
  local function fill(field, value)
    if value and new[field] == nil and not has(new.fixed, field) then new[field], filled[#filled + 1] = value, field end
  end
  for field, value in pairs(declared) do
    if field ~= 'rate_key' and field ~= 'lock_size' then fill(field, value) end
  end
  if new.lock then fill('lock_size', declared.lock_size) end
  if new.rate and not new.rate_key then new.rate_key, filled[#filled + 1] = new.unused_key or declared.rate_key or name, 'rate_key' end
  table.sort(filled)
  new.declared, new.filled = (entry or NONE).version, filled[1] and table.concat(filled, ' ')
  return next(new) and new
end

-- For a run whose task is renamed: a default `rate_key` must not come to look like one that was given.
function policies.before_renaming(run)
  local rules = policy(run)
  if rules.rate_key and not policies.given(rules, run.task).rate_key and not has(rules.filled, 'rate_key') then
    rules.filled = (rules.filled and rules.filled .. ' ' or '') .. 'rate_key'
  end
end

-- For a definition that is being stored.
function policies.of_schedule(id, definition, rules)
  local entries = require('declarations/entries')
  local name = entries.task_in(id, definition)
  local entry = name and entries.of(name)
  if entry then return policies.fill(rules, name, entry) end
  return rules
end

return policies
