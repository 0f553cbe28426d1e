-- Reads the announcements that follow a position.
-- Takes:   after, most
-- Answers: announcements (position, state, at, incident)
local announcements = {}
for index, entry in ipairs(call('XRANGE', P .. 'alerts', '(' .. request.after, '+', 'COUNT', request.most)) do
  announcements[index] = { position = entry[1], state = entry[2][2], at = tonumber(entry[2][4]), incident = entry[2][6] }
end
return encode({ announcements = announcements })
