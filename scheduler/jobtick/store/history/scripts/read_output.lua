-- Reads what an attempt has printed.
-- Takes:   run, attempt
-- Answers: the output, or false; `dropped` if some of the run's was, for want of room
--@include records
--@include output
--@include packs

return encode({ output = read_output(request.run, request.attempt) or packed_output(request.run) or false,
  dropped = (load_run(request.run) or NO_POLICY).output_dropped })
