-- Takes:   most; any `like`, for the tags that differ from it only in case
-- Answers: tags, in order
local like, found = request.like and string.lower(request.like), {}
local first, last = like and '[' .. like .. '\t' or '-', like and '(' .. like .. '\n' or '+'
for _, entry in ipairs(call('ZRANGE', P .. 'tags', first, last, 'BYLEX', 'LIMIT', 0, request.most)) do
  local tag = string.match(entry, '\t(.*)')
  if call('EXISTS', P .. 'tag:' .. tag) == 1 then found[#found + 1] = tag end
end
return encode({ tags = found })
