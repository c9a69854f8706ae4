// The body of tiles.compute, for either width of vector. The file that includes this defines
// what depends on the width. The sums of six rows stay in registers, and:
//
//	DI      the tiles              SI   the next run or step
//	R8-R13  the rows of x          AX   the offset in them, up to CX
//	BX      the weights, R15 apart DX   the memory to prefetch, R14 apart

#define ROWS1(ROW) ROW(R8, S00, S01, S02, S03)
#define ROWS2(ROW) ROWS1(ROW); ROW(R9, S10, S11, S12, S13)
#define ROWS3(ROW) ROWS2(ROW); ROW(R10, S20, S21, S22, S23)
#define ROWS4(ROW) ROWS3(ROW); ROW(R11, S30, S31, S32, S33)
#define ROWS5(ROW) ROWS4(ROW); ROW(R12, S40, S41, S42, S43)
#define ROWS6(ROW) ROWS5(ROW); ROW(R13, S50, S51, S52, S53)

// SUM adds up the products of so many rows and vectors, over all the runs.
#define SUM(run, input, LOAD, ROWS, ROW, unit) \
run: \
	MOVQ run_start(SI), AX; \
	MOVQ run_end(SI), CX; \
	ADDQ run_skip(SI), BX; \
	ADDQ $run__size, SI; \
input: \
	LOAD; \
	PREFETCHT1 (DX); \
	ROWS(ROW); \
	ADDQ R15, BX; \
	ADDQ R14, DX; \
	ADDQ $unit, AX; \
	CMPQ AX, CX; \
	JLT  input; \
	CMPQ SI, last-24(SP); \
	JNE  run; \
	JMP  summed

// HEIGHTS chooses the loop for the rows that are left. Its labels are its first arguments.
#define HEIGHTS(r1, r2, r3, r4, r5, r6, i1, i2, i3, i4, i5, i6, LOAD, ROW, unit) \
	CMPQ left-8(SP), $5; \
	JGT  r6; \
	JEQ  r5; \
	CMPQ left-8(SP), $3; \
	JGT  r4; \
	JEQ  r3; \
	CMPQ left-8(SP), $1; \
	JGT  r2; \
	SUM(r1, i1, LOAD, ROWS1, ROW, unit); \
	SUM(r2, i2, LOAD, ROWS2, ROW, unit); \
	SUM(r3, i3, LOAD, ROWS3, ROW, unit); \
	SUM(r4, i4, LOAD, ROWS4, ROW, unit); \
	SUM(r5, i5, LOAD, ROWS5, ROW, unit); \
	SUM(r6, i6, LOAD, ROWS6, ROW, unit)

// EACH does something with the memory at AX for each row that is left, and goes on at a label.
#define EACH1(DO, then, a, b, c, d) DO(a, b, c, d); ADDQ BX, AX; DECQ CX; JEQ then
#define EACH(DO, then) \
	ADDQ at-16(SP), AX; \
	MOVQ tiles_outPitch(DI), BX; \
	MOVQ left-8(SP), CX; \
	EACH1(DO, then, S00, S01, S02, S03); \
	EACH1(DO, then, S10, S11, S12, S13); \
	EACH1(DO, then, S20, S21, S22, S23); \
	EACH1(DO, then, S30, S31, S32, S33); \
	EACH1(DO, then, S40, S41, S42, S43); \
	DO(S50, S51, S52, S53); \
	JMP then

#define ADDRESS(i, row) MOVQ (8*i)(AX), row; ADDQ BX, row

// BEGIN goes up to the choice of a loop, for a frame of 48 bytes.
#define BEGIN \
	FLUSH(modes-40(SP), flushing-44(SP)); \
	MOVQ tiles_rows+8(DI), AX; \
	MOVQ AX, left-8(SP); \
	MOVQ tiles_at(DI), AX; \
	MOVQ AX, at-16(SP); \
	MOVQ tiles_runs+8(DI), AX; \
	IMULQ $run__size, AX; \
	ADDQ tiles_runs(DI), AX; \
	MOVQ AX, last-24(SP); \
	MOVQ tiles_rows(DI), AX; \
	MOVQ AX, rows-32(SP); \
	MOVQ tiles_pitch(DI), R15; \
	MOVQ tiles_ahead(DI), DX; \
	MOVQ tiles_aheadStep(DI), R14; \
tile: \
	MOVQ rows-32(SP), AX; \
	MOVQ tiles_x(DI), BX; \
	ADDRESS(0, R8); ADDRESS(1, R9); ADDRESS(2, R10); ADDRESS(3, R11); ADDRESS(4, R12); ADDRESS(5, R13); \
	ROWS6(ZERO); \
	MOVQ tiles_weights(DI), BX; \
	MOVQ tiles_runs(DI), SI

// END does the steps, stores the tile, and starts the next.
#define END \
summed: \
	MOVQ tiles_steps(DI), SI; \
	MOVQ tiles_steps+8(DI), R8; \
nextStep: \
	DECQ R8; \
	JLT  store; \
	MOVQ step_op(SI), CX; \
	MOVQ step_with(SI), AX; \
	ADDQ $step__size, SI; \
	CMPQ CX, $const_AddArray; \
	JEQ  addArray; \
	JGT  later; \
	ADDQ tiles_column(DI), AX; \
	LOADMASKED; \
	CMPQ CX, $const_SubtractVector; \
	JEQ  subtract; \
	JGT  multiply; \
add: \
	ROWS6(ADD); \
	JMP  nextStep; \
subtract: \
	ROWS6(SUBTRACT); \
	JMP  nextStep; \
multiply: \
	ROWS6(MULTIPLY); \
	JMP  nextStep; \
addArray: \
	CMPB tiles_double(DI), $0; \
	JNE  addDoubles; \
	EACH(ADDARRAY, nextStep); \
addDoubles: \
	EACH(ADDDOUBLES, nextStep); \
later: \
	CMPQ CX, $const_AtLeast; \
	JLT  multiplyArray; \
	SPLAT((step_bound-step__size)(SI)); \
	JGT  atMost; \
	ROWS6(ATLEAST); \
	SPLAT((step_zero-step__size)(SI)); \
	JMP  add; \
atMost: \
	ROWS6(ATMOST); \
	JMP  nextStep; \
multiplyArray: \
	EACH(MULTIPLYARRAY, nextStep); \
store: \
	MOVQ tiles_out(DI), AX; \
	EACH(STORE, stored); \
stored: \
	IMULQ $const_tileHeight, BX; \
	ADDQ BX, at-16(SP); \
	ADDQ $(8*const_tileHeight), rows-32(SP); \
	SUBQ $const_tileHeight, left-8(SP); \
	JGT  tile; \
	VLDMXCSR modes-40(SP); \
	VZEROUPPER; \
	RET

// With a NaN, VMAXPS and VMINPS give the operand that is written first, which is the sum.
#define ADD(row, a, b, c, d) COMBINE(VADDPS, a, b, c, d)
#define SUBTRACT(row, a, b, c, d) COMBINE(VSUBPS, a, b, c, d)
#define MULTIPLY(row, a, b, c, d) COMBINE(VMULPS, a, b, c, d)
#define ATLEAST(row, a, b, c, d) BOUND(VMAXPS, a, b, c, d)
#define ATMOST(row, a, b, c, d) BOUND(VMINPS, a, b, c, d)
#define ADDARRAY(a, b, c, d) LOADMASKED; COMBINE(VADDPS, a, b, c, d)
#define ADDDOUBLES(a, b, c, d) LOADMASKED; COMBINE(VADDPD, a, b, c, d)
#define MULTIPLYARRAY(a, b, c, d) LOADMASKED; COMBINE(VMULPS, a, b, c, d)
