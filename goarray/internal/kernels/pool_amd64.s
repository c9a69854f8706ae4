#include "go_asm.h"
#include "textflag.h"

// Each takes Y1 into Y0. Of two zeros VMAXPS and VMINPS give one operand, so both orders are joined. Y3 notes NaN.
#define SUM VADDPS Y1, Y0, Y0
#define EXTREME(PICK, JOIN) VCMPPS $3, Y1, Y1, Y4; VORPS Y4, Y3, Y3; PICK Y0, Y1, Y2; PICK Y1, Y0, Y0; JOIN Y2, Y0, Y0
#define MAXIMUM EXTREME(VMAXPS, VANDPS)
#define MINIMUM EXTREME(VMINPS, VORPS)

// The last vector, at CX, may overlap the one before.
#define COMBINE(vector, offset, TAKE) \
vector: \
	CMPQ AX, CX; \
	CMOVQGT CX, AX; \
	VMOVAPS Y5, Y0; \
	VXORPS Y3, Y3, Y3; \
	LEAQ (SI)(AX*4), R8; \
	MOVQ DX, R9; \
offset: \
	MOVQ (R9), R10; \
	VMOVUPS (R8)(R10*4), Y1; \
	TAKE; \
	ADDQ $8, R9; \
	CMPQ R9, BX; \
	JNE  offset; \
	VORPS Y3, Y0, Y0; \
	VMOVUPS Y0, (DI)(AX*4); \
	CMPQ AX, CX; \
	LEAQ 8(AX), AX; \
	JNE  vector; \
	VZEROUPPER; \
	RET

// func combineAll(y, x *float32, n int, offsets []int, op PoolOp, identity float32)
TEXT ·combineAll(SB), NOSPLIT, $0-60
	MOVQ y+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ n+16(FP), CX
	SUBQ $8, CX
	MOVQ offsets_base+24(FP), DX
	MOVQ offsets_len+32(FP), BX
	LEAQ (DX)(BX*8), BX
	MOVL identity+56(FP), AX
	VMOVD AX, X5
	VPBROADCASTD X5, Y5
	XORQ AX, AX
	CMPQ op+48(FP), $const_Maximum
	JEQ  maximum
	JGT  minimum
	COMBINE(sum, sumMore, SUM)
	COMBINE(maximum, maximumMore, MAXIMUM)
	COMBINE(minimum, minimumMore, MINIMUM)
