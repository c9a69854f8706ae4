// FLUSH saves the thread's floating-point modes, for VLDMXCSR, and has it take subnormal numbers for
// zero: each would cost as much as a hundred operations. It overwrites AX.
#define FLUSH(saved, spare) \
	VSTMXCSR saved; \
	MOVL saved, AX; \
	ORL  $0x8040, AX; \
	MOVL AX, spare; \
	VLDMXCSR spare
