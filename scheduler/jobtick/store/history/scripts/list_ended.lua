-- As list_ids.lua for many histories, for as long as the answer stays small.
-- Takes:   subjects, each with a stored id and perhaps a state; first and last; `ended_by`, as `id_lists` does;
--          `tag`, without which a history counts as empty
-- Answers: for each, `lists` of run ids, its `totals`, and how many runs were `passed` over
--@include records
--@include listing
--@include tags

local histories, work = {}, 0
for index, subject in ipairs(request.subjects) do
  local state, found = load_schedule(subject.id), { lists = {}, totals = {}, passed = 0 }
  if state and has_tag(state, request.tag) then
    found.lists, found.passed = id_lists(subject.id, request.first, request.last, subject.state, request.ended_by)
    found.totals = state.totals or {}
  end
  histories[index] = found
  for _, ids in ipairs(found.lists) do work = work + 3 + #ids end
  if work > 2000 then break end
end
return encode({ histories = histories })
