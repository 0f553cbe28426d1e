-- Reads what an attempt has printed.
-- Takes:   run, attempt
-- Answers: the output, or false
--@include output

return encode({ output = read_output(request.run, request.attempt) })
