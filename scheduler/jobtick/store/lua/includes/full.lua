-- A server at its `maxmemory` refuses a script only if the first write is one that can add data. Scripts that
-- a backlog needs in order to shrink open with this write, which adds and removes nothing.

local function go_on_when_full()
  call('HDEL', P .. 'meta', '')
end
