-- Answers: `stats`, every counter
--@include stats

return answer({ stats = read_stats() })
