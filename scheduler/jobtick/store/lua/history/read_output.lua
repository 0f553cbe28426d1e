-- Reads what an attempt has printed.
-- Takes:   run, attempt
-- Answers: the output, or false
return encode({ output = call('HGET', P .. 'logs', request.run .. ':' .. request.attempt) })
