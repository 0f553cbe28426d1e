-- One step of a search among the ids of a view. ASCII letters match in either case.
-- Takes:   view, as page.lua does; text; cursor; `tag`, to search only the schedules that have it
-- Answers: ids, the view of `due` that each is in, and the cursor to go on from, which is '0' at the end
local view, text, ids, views = request.view, string.lower(request.text), {}, {}
local key = P .. (view == 'failing' and 'failing' or 'due')
local found = call(request.tag and 'SSCAN' or 'ZSCAN', request.tag and P .. 'tag:' .. request.tag or key, request.cursor, 'COUNT', 1000)
local view_at = { [tonumber(SHARED.PAUSED)] = 'paused', [tonumber(SHARED.FINISHED)] = 'finished' }

for index = 1, #found[2], request.tag and 1 or 2 do
  local id = view == 'failing' and not request.tag and string.match(found[2][index], ':(.*)') or found[2][index]
  if string.find(string.lower(id), text, 1, true) then
    local score = not request.tag and found[2][index + 1] or call('ZSCORE', key, view == 'failing' and 'schedule:' .. id or id)
    local own = score and (view == 'failing' and view or view_at[tonumber(score)] or 'active')
    if own and (view == 'all' or view == own) then ids[#ids + 1], views[#ids + 1] = id, own end
  end
end
return encode({ cursor = found[1], ids = ids, views = views })
