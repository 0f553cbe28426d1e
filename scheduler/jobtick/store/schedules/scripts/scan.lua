-- One step of a scan over the ids of all schedules, the failing ones, or a group's or a tag's.
-- Takes:   cursor; `set`, the key of a group or tag, or `failing`; or `due_by`, a time by which they may start a run
-- Answers: ids, and the cursor to go on from, which is '0' at the end
local command, key, step = 'ZSCAN', P .. (request.failing and 'failing' or 'due'), 2
if request.set then command, key, step = 'SSCAN', P .. request.set, 1 end

local found = call(command, key, request.cursor, 'COUNT', SHARED.SCAN_STEP)
local ids = {}
for index = 1, #found[2], step do
  local id = request.failing and string.match(found[2][index], ':(.*)') or found[2][index]
  if not request.due_by or tonumber(found[2][index + 1]) <= request.due_by or require('schedules/outlook')(id) then
    ids[#ids + 1] = id
  end
end
return encode({ cursor = found[1], ids = ids })
