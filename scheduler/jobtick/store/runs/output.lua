-- What attempts have printed. While one runs, what it has printed since its text was last stored whole is in a list
-- of pieces, so that only what is new is sent and written to the append-only file.
--@include staging
--@include records
--@include stats

local no_room = false

-- For a script that stores texts from this many attempts, before its first write. A run that prints little frees
-- more than it adds, so Redis is asked only if there is much.
local function look_for_room(attempts)
  local size = 0
  for place = 7, #ARGV do size = size + #ARGV[place] end
  local much = size > SHARED.MOST_PACKED_OUTPUT * attempts or #ARGV[3] > 2000 * attempts
  no_room = much and string.find(refusal_to_write() or '', 'OOM', 1, true) ~= nil
end

local function pieces_key(id, attempt)
  return P .. 'output:' .. id .. ':' .. attempt
end

local function read_output(id, attempt)
  local text = read_field('logs', id .. ':' .. attempt)
  return text and text .. table.concat(call('LRANGE', pieces_key(id, attempt), 0, -1))
end

local function save_output(run, text)
  stage('logs', run.id .. ':' .. #run.tries, text)
  if run.logged then after_commit('DEL', pieces_key(run.id, #run.tries)) end
  run.logged = true
  save_run(run)
end

-- The list expires, in case the run's record is lost.
local function add_output(run, text)
  call('RPUSH', pieces_key(run.id, #run.tries), text)
  call('EXPIRE', pieces_key(run.id, #run.tries), 30 * 86400)
  keep_receipt()
end

-- With no text from its worker, an attempt keeps what was sent while it ran.
local function close_output(run, text)
  text = text or (run.logged and read_output(run.id, #run.tries))
  if not text then return end
  if no_room then
    text = '[The output was dropped, because Redis was at its maxmemory.]\n'
    add_to_stats('dropped:outputs', 1)
  end
  save_output(run, text)
  if run.origin == 'enqueue' then run.printed = (run.printed or 0) + #text end
end

local function output_tail(run)
  return run.logged and string.sub(read_field('logs', run.id .. ':' .. #run.tries) or '', -2000) or nil
end

local function delete_output(run)
  for number = 1, #run.tries do stage('logs', run.id .. ':' .. number, false) end
end
