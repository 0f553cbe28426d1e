-- What attempts have printed. While one runs, what it has printed since its text was last stored whole is in a list
-- of pieces, so that only what is new is sent and written to the append-only file.
local staging, records = require('core/staging'), require('core/records')
local output = { no_room = false }

-- For a script that stores texts from this many attempts, before its first write. A run that prints little frees
-- more than it adds, so Redis is asked only if there is much.
function output.look_for_room(attempts)
  local size = 0
  for place = 8, #ARGV do size = size + #ARGV[place] end
  local much = size > SHARED.MOST_PACKED_OUTPUT * attempts or #ARGV[3] > 2000 * attempts
  output.no_room = much and string.find(require('core/commands').refusal_to_write() or '', 'OOM', 1, true) ~= nil
end

local function pieces_key(id, attempt)
  return P .. 'output:' .. id .. ':' .. attempt
end

function output.read(id, attempt)
  local text = staging.get('logs', id .. ':' .. attempt)
  return text and text .. table.concat(call('LRANGE', pieces_key(id, attempt), 0, -1))
end

function output.save(run, text)
  staging.set('logs', run.id .. ':' .. #run.tries, text)
  if run.logged then staging.after_commit('DEL', pieces_key(run.id, #run.tries)) end
  run.logged = true
  records.save_run(run)
end

-- The list expires, in case the run's record is lost.
function output.append(run, text)
  staging.after_commit('RPUSH', pieces_key(run.id, #run.tries), text)
  staging.after_commit('EXPIRE', pieces_key(run.id, #run.tries), 30 * 86400)
end

-- With no text from its worker, an attempt keeps what was sent while it ran.
function output.close(run, text)
  text = text or output.read(run.id, #run.tries)
  if not text then return end
  if output.no_room then
    text = '[The output was dropped, because Redis was at its maxmemory.]\n'
    require('monitoring/stats').add('dropped:outputs', 1)
  end
  output.save(run, text)
  if run.task or policy(run).missed == 'all' then run.printed = (run.printed or 0) + #text end
end

-- For an attempt that is taken off the record.
function output.discard(run, number)
  local field = run.id .. ':' .. number
  if run.printed and run.tries[number].finished then run.printed = math.max(run.printed - #(staging.get('logs', field) or ''), 0) end
  staging.set('logs', field, false)
  staging.after_commit('DEL', pieces_key(run.id, number))
end

function output.tail(run)
  return run.logged and string.sub(staging.get('logs', run.id .. ':' .. #run.tries) or '', -2000) or nil
end

function output.delete(run)
  for number, try in ipairs(run.tries) do
    if try.worker then staging.set('logs', run.id .. ':' .. number, false) end
  end
end

-- For an ended run that stays, where room is short.
function output.drop(run)
  output.delete(run)
  run.logged, run.printed, run.output_dropped = nil, nil, true
  records.save_run(run)
  require('monitoring/stats').add('dropped:outputs', 1)
end

return output
