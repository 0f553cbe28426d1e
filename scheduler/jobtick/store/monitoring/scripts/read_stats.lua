-- Answers: `stats`, each counter's name and then its value
return answer({ stats = call('HGETALL', P .. 'stats') })
