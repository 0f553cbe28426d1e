-- What a worker process has yet to do for a run that has ended elsewhere.
local staging = require('core/staging')
local notices = {}

-- For each queue.
local MOST_NOTICES = 10000

function notices.leave(queue, notice)
  local key = P .. 'notices:' .. queue
  if call('LLEN', key) >= MOST_NOTICES then
    staging.after_commit('LPOP', key)
    require('monitoring/stats').add('dropped:notices', 1)
  end
  staging.after_commit('RPUSH', key, encode(notice))
  staging.after_commit('EXPIRE', key, 86400)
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
