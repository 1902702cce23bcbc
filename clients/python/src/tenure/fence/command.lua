-- Whatever stands below this line is fenced, and may be replaced.
if #ARGV == 1 then
  return redis.status_reply('OK')
end
return redis.call(unpack(ARGV, 2))
