-- Tenure's fence for Redis.
--
--   KEYS[1]    the mark, tenure:fence:{NAME}: the greatest token seen so far
--   KEYS[2..]  the keys that the command uses
--   ARGV[1]    the caller's token
--   ARGV[2..]  the command; with none, the script only raises the mark
--
-- A token below the mark gets the error TENURE_STALE, and nothing runs.
do
  -- Tokens stay text, because Lua's numbers round 2^53 + 1 down to 2^53.
  local function less(a, b)
    return #a < #b or (#a == #b and a < b)
  end
  local function is_token(text)
    return text and text:match('^[1-9]%d*$') and not less('9007199254740992', text)
  end

  local token = ARGV[1]
  if not KEYS[1] then
    return redis.error_reply('TENURE_INVALID the first key must be the mark, tenure:fence:{NAME}')
  end
  if not is_token(token) then
    return redis.error_reply('TENURE_INVALID the token must be a whole number from 1 to 2^53')
  end
  local mark = redis.call('GET', KEYS[1])
  if mark and not is_token(mark) then
    return redis.error_reply('TENURE_BAD_MARK the first key holds something other than a token')
  end
  if mark and less(token, mark) then
    return redis.error_reply('TENURE_STALE token ' .. token .. ' is older than ' .. mark)
  end
  if mark ~= token then
    redis.call('SET', KEYS[1], token)
  end
end
