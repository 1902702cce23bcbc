package testenv

// EdgeTokens returns rising tokens on both sides of each point at which a
// comparison as text, in 32 bits or in floating point would go wrong.
func EdgeTokens() []int64 {
	return []int64{
		9, 10,
		1<<31 - 1, 1 << 31,
		1<<32 - 1, 1 << 32,
		1e15 - 1, 1e15, 1e15 + 1, // Lua prints only 14 digits of a number.
		1<<53 - 2, 1<<53 - 1, 1 << 53,
	}
}
