-- What attempts have printed.
--@include staging
--@include records

local function save_output(run, text)
  stage('logs', run.id .. ':' .. #run.tries, text)
  run.logged = true
  save_run(run)
end

local function output_tail(run)
  return run.logged and string.sub(read_field('logs', run.id .. ':' .. #run.tries) or '', -2000) or nil
end

local function delete_output(run)
  for number = 1, run.logged and #run.tries or 0 do stage('logs', run.id .. ':' .. number, false) end
end
