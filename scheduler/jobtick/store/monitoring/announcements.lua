-- Each incident is announced in the stream `alerts` when it opens and when it closes, so that watchdogs find it at once,
-- and so that one which opens and closes between two of their rounds is still heard of.
-- Announcements that the stream refuses wait in a list, in order, so that the run behind them can still end.
local announcements, new = {}, nil

local WAITING = P .. 'unannounced'

local function send(entry)
  return pcall(call, 'XADD', P .. 'alerts', 'MAXLEN', '~', SHARED.MOST_ANNOUNCEMENTS, '*',
    'state', entry.state, 'at', entry.at, 'incident', entry.incident)
end

local function send_all()
  local known, blocked = pcall(call, 'LRANGE', WAITING, 0, 99)
  local clear = known and #blocked < 100
  for _, text in ipairs(known and blocked or NONE) do
    if not send(decode(text)) then clear = false; break end
    call('LPOP', WAITING)
  end
  for _, entry in ipairs(new) do
    clear = clear and send(entry)
    if not clear and call('RPUSH', WAITING, encode(entry)) > SHARED.MOST_ANNOUNCEMENTS then
      call('LPOP', WAITING)
      require('monitoring/stats').add('dropped:announcements', 1)
    end
  end
end

-- Has those that wait sent after the commit.
function announcements.retry()
  if new then return end
  new = {}
  require('core/staging').after_commit(send_all)
end

function announcements.add(state, incident)
  announcements.retry()
  new[#new + 1] = { state = state, at = now, incident = incident }
end

return announcements
