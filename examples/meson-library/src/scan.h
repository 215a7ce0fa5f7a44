#pragma once

// Replaces each of up to 32 values, in managed or device memory, by the sum up to it. Returns whether that worked.
bool inclusive_scan(int *values, int count);
