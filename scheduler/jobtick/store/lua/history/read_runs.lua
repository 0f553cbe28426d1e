-- Reads runs by id.
-- Takes:   ids
-- Answers: their records as they are stored, with false for what is absent
return encode({ runs = call('HMGET', P .. 'runs', unpack(request.ids)) })
