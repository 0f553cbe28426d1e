-- Repairs the suspects that failed scripts have named, and then checks the next part of all runs, which finds what was
-- never named. Before that, it takes any steps that a changed declaration has left to take.
-- Answers: a chore (what, name, run) for each active run that was out of place, and whether there is more to do
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')

local RUNS_CHECKED = 200
local chores = {}

local function tell(run)
  chores[#chores + 1] = { what = 'repaired', name = run.schedule or run.task, run = run.id }
end

-- Runs come first, since a schedule's turn depends on its sets being right. Answers whether more are waiting.
local function repair_suspects()
  local found, labels = call('HSCAN', P .. 'suspects', staging.get('meta', 'suspects_at') or 0, 'COUNT', 50), {}
  local suspect_lines = {}
  for index = 1, #found[2], 2 do
    if staging.is_spent() then break end
    local field = found[2][index]
    local id, line = string.match(field, '^run:(.*)$'), string.match(field, '^line:(.*)$')
    suspect_lines[#suspect_lines + 1] = line
    local run = records.run(id)
    local outline = parse(found[2][index + 1]) or run
    staging.set('suspects', field, false)
    if outline and require('upkeep/repair').suspect_run(run, outline) then tell(run) end
    if outline or not (id or line) then labels[outline and owners.label(outline) or field] = true end
  end
  for _, name in ipairs(suspect_lines) do require('upkeep/lines').mend(require('queue/lines').load(name), true) end
  for label in pairs(labels) do require('upkeep/repair').owner(owners.labelled(label)) end
  staging.set('meta', 'suspects_at', found[1])
  return found[1] ~= '0' or found[2][1] ~= nil
end

-- Only active runs are decoded. Quotes inside JSON text are escaped, so no user's text can look like the field.
local function check_some_runs()
  local found = call('HSCAN', P .. 'runs', staging.get('meta', 'runs_at') or 0, 'COUNT', RUNS_CHECKED)
  staging.set('meta', 'runs_at', found[1])
  for step = 1, #found[2], 2 do
    local index = (step + math.floor(now / 1000) * 20) % #found[2] -- other lines are looked at each time
    local text = found[2][index + 1]
    if staging.is_spent() then return end
    local _, at = string.find(text, '"state":"', 1, true)
    local run = at and SHARED.ACTIVE[string.match(text, '^%a*', at + 1)] and records.run(found[2][index])
    if run and SHARED.ACTIVE[run.state] and require('upkeep/repair').active_run(run, false) then tell(run) end
  end
end

return require('core/transaction')(function()
  staging.go_on_when_full()
  local more = repair_suspects()
  more = more or require('declarations/updating').step()
  if not more then check_some_runs() end
  return { chores = chores, more = more }
end)
