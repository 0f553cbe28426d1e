-- What a worker process has yet to do for a run that has ended elsewhere. While a process calls a run's failure hooks,
-- `hooks:HOLDER` has the notice under its lane, so that another can call them if that process dies.
local staging = require('core/staging')
local notices = {}

-- For each queue.
local MOST_NOTICES = 10000
-- A hook may be what kills its process.
local MOST_CALLS = 3

function notices.leave(queue, notice)
  local key = P .. 'notices:' .. queue
  if call('LLEN', key) >= MOST_NOTICES then
    staging.after_commit('LPOP', key)
    require('monitoring/stats').add('dropped:notices', 1)
  end
  staging.after_commit('RPUSH', key, encode(notice))
  -- A key with a time to live could be evicted.
  call('ZADD', P .. 'expiring', now + 7 * SHARED.DAY, 'list notices:' .. queue)
end

function notices.hold(holder, lane, run)
  staging.set('hooks:' .. holder, tostring(lane), encode(run))
end

local function leave_again(notice)
  notice.calls = (notice.calls or 0) + 1
  if notice.calls >= MOST_CALLS then return require('monitoring/stats').add('dropped:notices', 1) end
  notices.leave(policy(notice).queue or prefix, notice)
end

-- Frees a lane of the notice that it has for the run `id`, or with no id of any. With `undone`, another process gets it.
function notices.release(holder, lane, id, undone)
  local notice = parse(staging.get('hooks:' .. holder, tostring(lane)))
  if not notice or notice.id ~= (id or notice.id) then return end
  staging.set('hooks:' .. holder, tostring(lane), false)
  if undone then leave_again(notice) end
end

-- For a holder that is gone.
function notices.release_all(holder)
  local held = call('HGETALL', P .. 'hooks:' .. holder)
  for index = 1, #held, 2 do notices.release(holder, held[index], nil, true) end
end

-- A monitor that has heard of a run's start waits for its end.
function notices.leave_ping(run, owner)
  local work = parse(string.match(require('schedules/definitions').of(run, owner), '\n(.*)'))
  run.ping_url = work and work.ping_url
  if run.ping_url then notices.leave(policy(run).queue or prefix, run) end
  run.ping_url = nil
end

-- Answers a queue's oldest notice, as work for a lane. With `pings_only`, only if it is nothing but a ping.
function notices.take(queue, lane, pings_only)
  local key = P .. 'notices:' .. queue
  if pings_only and not (parse(call('LINDEX', key, 0)) or NONE).ping_url then return nil end
  local text = call('LPOP', key)
  local notice = parse(text)
  if not notice then return nil end
  staging.on_failure('LPUSH', key, text)
  if notice.job then return { lane = lane, queue = queue, job = notice.job, died = notice.died } end
  return { lane = lane, notice = require('runs/results').describe(notice) }
end

return notices
