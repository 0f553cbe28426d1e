-- Who did what. It is staged, so it is written if and only if the change is. Changes to definitions and the actions
-- of operators are two logs, so that an application's upserts cannot push out who paused a backup.
-- In the hash `audit`, a log's name holds 'FIRST LAST BYTES MARK', and 'LOG:N' holds a part of a call's entry: a line
-- of JSON, and then a line for each schedule: its name, any changes as JSON, and any run's id, with tabs between.
local staging = require('core/staging')
local audit, audited = {}, {}

local function write_part(part)
  local log, body = part.log, '\n' .. table.concat(part.lines, '\n')
  local first, last, bytes, mark = string.match(staging.get('audit', log) or '', '^(%d+) (%d+) (%d+) (.*)$')
  first, last, bytes = tonumber(first) or 1, tonumber(last) or 0, tonumber(bytes) or 0
  local text = mark == part.mark and staging.get('audit', log .. ':' .. last)
  if text and string.find(text .. '\n', body .. '\n', 1, true) then return end
  if text and #text < 8000 then
    text, bytes = text .. body, bytes + #body
  else
    text, last = encode(part.header) .. body, last + 1
    bytes = bytes + #text
  end
  staging.set('audit', string.format('%s:%d', log, last), text)
  for _ = 1, 1000 do
    if first == last or (last - first < SHARED.MOST_AUDITED and bytes <= SHARED.MOST_AUDIT_BYTES) then break end
    bytes = math.max(bytes - #(staging.get('audit', log .. ':' .. first) or ''), 0)
    staging.set('audit', log .. ':' .. first, false)
    first = first + 1
  end
  staging.set('audit', log, string.format('%d %d %d %s', first, last, bytes, part.mark))
end

local function write_audit()
  for _, part in ipairs(audited) do write_part(part) end
end

-- `about` is an owner or one of its runs. `by` is the actor, a token for the call, and any reason.
-- It is the request's unless it is given.
function audit.add(action, about, changes, run, by)
  by = by or request.by
  local part, line = audited[#audited], about.schedule or about.task
  if changes or run then line = line .. '\t' .. (changes or '') .. '\t' .. (run or '') end
  if not (part and part.header.call == by.call and part.header.action == action) then
    part = { lines = {}, mark = by.call .. ' ' .. action,
      log = (action == 'created' or action == 'changed' or action == 'removed') and 'definitions' or 'actions',
      header = { at = now, actor = by.actor, call = by.call, reason = by.reason, action = action } }
    audited[#audited + 1] = part
    staging.before_commit(write_audit)
  end
  if part.lines[#part.lines] ~= line then part.lines[#part.lines + 1] = line end
end

-- A part's header, the count of its lines, and up to 20 of them. With an id, only its own lines are given.
function audit.read_part(text, id)
  local part = { header = string.match(text, '^[^\n]*'), count = 0, lines = {} }
  for line, name in string.gmatch(text, '\n(([^\t\n]*)[^\n]*)') do
    part.count = part.count + 1
    if name == (id or name) and #part.lines < 20 then part.lines[#part.lines + 1] = line end
  end
  return part
end

return audit
