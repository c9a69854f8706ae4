#include "textflag.h"

// The lesser keys of a vector go to DI. The others end at DX. K2 has the lanes that count.
#define SPLIT(STORE) \
	VPCMPUD $1, Z1, Z0, K2, K1; \
	KANDNW K2, K1, K3; \
	KMOVW K1, AX; POPCNTL AX, AX; \
	KMOVW K3, BX; POPCNTL BX, BX; \
	VMOVDQA32 Z0, Z2; VPCOMPRESSD Z0, K1, Z2; \
	VPCOMPRESSD Z0, K3, Z0; \
	STORE; \
	LEAQ (DI)(AX*4), DI; \
	BZHIL BX, R8, R9; KMOVW R9, K4; \
	SHLQ $2, BX; SUBQ BX, DX; \
	VMOVDQU32 Z0, K4, (DX)

// What a whole vector writes past the lesser keys is overwritten later.
#define WHOLE VMOVDQU32 Z2, (DI)
#define PART BZHIL AX, R8, R9; KMOVW R9, K4; VMOVDQU32 Z2, K4, (DI)

// func partition(to, from *uint32, n int, pivot uint32) (less int)
TEXT ·partition(SB), NOSPLIT, $0-40
	MOVQ to+0(FP), DI
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX
	MOVL pivot+24(FP), AX
	VPBROADCASTD AX, Z1
	LEAQ (DI)(CX*4), DX
	MOVL $0xffff, R8
	KMOVW R8, K2
	JMP  test

vector:
	VMOVDQU32 (SI), Z0
	SPLIT(WHOLE)
	ADDQ $64, SI
	SUBQ $16, CX

test:
	CMPQ CX, $16
	JGE  vector
	BZHIL CX, R8, R9
	KMOVW R9, K2
	VMOVDQU32.Z (SI), K2, Z0
	SPLIT(PART)
	SUBQ to+0(FP), DI
	SHRQ $2, DI
	MOVQ DI, less+32(FP)
	VZEROUPPER
	RET

// A bitonic network over Z0 to Z7. Z16 + i has each lane's number xor i, and K1 to K4 the lanes with bit 0 to 3 set.
#define EACH(DO) DO(Z0); DO(Z1); DO(Z2); DO(Z3); DO(Z4); DO(Z5); DO(Z6); DO(Z7)
#define LANES(z, partners, upper) VPERMD z, partners, Z8; VMOVDQA32 z, Z9; VPMINUD Z8, Z9, z; VPMAXUD Z8, Z9, upper, z
#define BY1(z) LANES(z, Z17, K1)
#define BY2(z) LANES(z, Z18, K2)
#define BY3(z) LANES(z, Z19, K2)
#define BY4(z) LANES(z, Z20, K3)
#define BY7(z) LANES(z, Z23, K3)
#define BY8(z) LANES(z, Z24, K4)
#define BY15(z) LANES(z, Z31, K4)
#define MIRROR(a, b) VPERMD b, Z31, Z8; VPMAXUD Z8, a, b; VPMINUD Z8, a, a
#define ORDER(a, b) VMOVDQA32 b, Z8; VPMAXUD Z8, a, b; VPMINUD Z8, a, a
#define PAIRS(DO) DO(Z0, Z1); DO(Z2, Z3); DO(Z4, Z5); DO(Z6, Z7)
#define WITHIN EACH(BY8); EACH(BY4); EACH(BY2); EACH(BY1)
#define PARTNERS(i, z) MOVL $i, AX; VPBROADCASTD AX, z; VPXORD Z16, z, z
#define MASK(bits, k) MOVL $bits, AX; KMOVW AX, k

// NEXT puts in K5 the lanes of the next vector that exist. Z11 counts down from n less the lane's number.
#define FIRST VPBROADCASTD CX, Z11; VPSUBD Z16, Z11, Z11
#define NEXT VPCMPGTD Z13, Z11, K5; VPSUBD Z12, Z11, Z11; ADDQ $64, SI
#define LOAD(z) NEXT; VPTERNLOGD $0xff, z, z, z; VMOVDQU32 -64(SI), K5, z
#define STORE(z) NEXT; VMOVDQU32 z, K5, -64(SI)

DATA counting<>+0(SB)/8, $0x0706050403020100
DATA counting<>+8(SB)/8, $0x0f0e0d0c0b0a0908
GLOBL counting<>(SB), RODATA, $16

// func sortFew(to, from *uint32, n int)
TEXT ·sortFew(SB), NOSPLIT, $0-24
	VPMOVZXBD counting<>(SB), Z16
	PARTNERS(1, Z17); PARTNERS(2, Z18); PARTNERS(3, Z19); PARTNERS(4, Z20); PARTNERS(7, Z23); PARTNERS(8, Z24); PARTNERS(15, Z31)
	MASK(0xaaaa, K1); MASK(0xcccc, K2); MASK(0xf0f0, K3); MASK(0xff00, K4)
	MOVL $16, AX
	VPBROADCASTD AX, Z12
	VPXORD Z13, Z13, Z13
	MOVQ from+8(FP), SI
	MOVQ n+16(FP), CX
	FIRST
	EACH(LOAD)

	EACH(BY1)
	EACH(BY3); EACH(BY1)
	EACH(BY7); EACH(BY2); EACH(BY1)
	EACH(BY15); EACH(BY4); EACH(BY2); EACH(BY1)
	PAIRS(MIRROR); WITHIN
	MIRROR(Z0, Z3); MIRROR(Z1, Z2); MIRROR(Z4, Z7); MIRROR(Z5, Z6); PAIRS(ORDER); WITHIN
	MIRROR(Z0, Z7); MIRROR(Z1, Z6); MIRROR(Z2, Z5); MIRROR(Z3, Z4)
	ORDER(Z0, Z2); ORDER(Z1, Z3); ORDER(Z4, Z6); ORDER(Z5, Z7); PAIRS(ORDER); WITHIN

	MOVQ to+0(FP), SI
	FIRST
	EACH(STORE)
	VZEROUPPER
	RET
