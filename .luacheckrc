-- Scripts run in the server's Lua 5.1, which adds these globals and forbids new ones.
std = 'lua51'
read_globals = { 'redis', 'KEYS', 'ARGV', 'bit', 'cjson', 'cmsgpack', 'struct' }
max_line_length = 120
