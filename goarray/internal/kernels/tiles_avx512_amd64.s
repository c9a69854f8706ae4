#include "go_asm.h"
#include "textflag.h"
#include "flush_amd64.h"
#include "tiles_amd64.h"

// Six rows of four vectors. Z24 to Z27 have a row of the weights, or a step's operand. K1 to K4 mask the width.
#define S00 Z0
#define S01 Z1
#define S02 Z2
#define S03 Z3
#define S10 Z4
#define S11 Z5
#define S12 Z6
#define S13 Z7
#define S20 Z8
#define S21 Z9
#define S22 Z10
#define S23 Z11
#define S30 Z12
#define S31 Z13
#define S32 Z14
#define S33 Z15
#define S40 Z16
#define S41 Z17
#define S42 Z18
#define S43 Z19
#define S50 Z20
#define S51 Z21
#define S52 Z22
#define S53 Z23

#define LOAD1 VMOVUPS (BX), Z24
#define LOAD2 LOAD1; VMOVUPS 64(BX), Z25
#define LOAD3 LOAD2; VMOVUPS 128(BX), Z26
#define LOAD4 LOAD3; VMOVUPS 192(BX), Z27

#define SHARED1(row, a, b, c, d) VFMADD231PS.BCST (row)(AX*1), Z24, a
#define SHARED2(row, a, b, c, d) VBROADCASTSS (row)(AX*1), Z28; VFMADD231PS Z28, Z24, a; VFMADD231PS Z28, Z25, b
#define SHARED3(row, a, b, c, d) SHARED2(row, a, b, c, d); VFMADD231PS Z28, Z26, c
#define SHARED4(row, a, b, c, d) SHARED3(row, a, b, c, d); VFMADD231PS Z28, Z27, d

#define DOUBLE1(row, a, b, c, d) VBROADCASTSD (row)(AX*1), Z28; VFMADD231PD Z28, Z24, a
#define DOUBLE2(row, a, b, c, d) DOUBLE1(row, a, b, c, d); VFMADD231PD Z28, Z25, b
#define DOUBLE3(row, a, b, c, d) DOUBLE2(row, a, b, c, d); VFMADD231PD Z28, Z26, c
#define DOUBLE4(row, a, b, c, d) DOUBLE3(row, a, b, c, d); VFMADD231PD Z28, Z27, d

#define SEPARATE1(row, a, b, c, d) VFMADD231PS (row)(AX*1), Z24, a
#define SEPARATE2(row, a, b, c, d) SEPARATE1(row, a, b, c, d); VFMADD231PS 64(row)(AX*1), Z25, b
#define SEPARATE3(row, a, b, c, d) SEPARATE2(row, a, b, c, d); VFMADD231PS 128(row)(AX*1), Z26, c
#define SEPARATE4(row, a, b, c, d) SEPARATE3(row, a, b, c, d); VFMADD231PS 192(row)(AX*1), Z27, d

#define ZERO(row, a, b, c, d) VPXORD a, a, a; VPXORD b, b, b; VPXORD c, c, c; VPXORD d, d, d
#define LOADMASKED VMOVUPS.Z (AX), K1, Z24; VMOVUPS.Z 64(AX), K2, Z25; VMOVUPS.Z 128(AX), K3, Z26; VMOVUPS.Z 192(AX), K4, Z27
#define STORE(a, b, c, d) VMOVUPS a, K1, (AX); VMOVUPS b, K2, 64(AX); VMOVUPS c, K3, 128(AX); VMOVUPS d, K4, 192(AX)
#define SPLAT(from) VBROADCASTSS from, Z24; VMOVAPS Z24, Z25; VMOVAPS Z24, Z26; VMOVAPS Z24, Z27
#define COMBINE(OP, a, b, c, d) OP Z24, a, a; OP Z25, b, b; OP Z26, c, c; OP Z27, d, d
#define BOUND(OP, a, b, c, d) OP a, Z24, a; OP b, Z24, b; OP c, Z24, c; OP d, Z24, d

// func tiles512(t *tiles, mask uint64)
TEXT ·tiles512(SB), NOSPLIT, $48-16
	MOVQ  t+0(FP), DI
	MOVQ  mask+8(FP), AX
	KMOVW AX, K1
	SHRQ  $16, AX
	KMOVW AX, K2
	SHRQ  $16, AX
	KMOVW AX, K3
	SHRQ  $16, AX
	KMOVW AX, K4
	BEGIN
	MOVQ tiles_width(DI), AX
	CMPB tiles_separate(DI), $0
	JNE  separate
	CMPB tiles_double(DI), $0
	JNE  double
	CMPQ AX, $48
	JGT  shared4
	CMPQ AX, $32
	JGT  shared3
	CMPQ AX, $16
	JGT  shared2
	HEIGHTS(ar1, ar2, ar3, ar4, ar5, ar6, ai1, ai2, ai3, ai4, ai5, ai6, LOAD1, SHARED1, 4)

shared2:
	HEIGHTS(br1, br2, br3, br4, br5, br6, bi1, bi2, bi3, bi4, bi5, bi6, LOAD2, SHARED2, 4)

shared3:
	HEIGHTS(cr1, cr2, cr3, cr4, cr5, cr6, ci1, ci2, ci3, ci4, ci5, ci6, LOAD3, SHARED3, 4)

shared4:
	HEIGHTS(dr1, dr2, dr3, dr4, dr5, dr6, di1, di2, di3, di4, di5, di6, LOAD4, SHARED4, 4)

double:
	CMPQ AX, $48
	JGT  double4
	CMPQ AX, $32
	JGT  double3
	CMPQ AX, $16
	JGT  double2
	HEIGHTS(ir1, ir2, ir3, ir4, ir5, ir6, ii1, ii2, ii3, ii4, ii5, ii6, LOAD1, DOUBLE1, 8)

double2:
	HEIGHTS(jr1, jr2, jr3, jr4, jr5, jr6, ji1, ji2, ji3, ji4, ji5, ji6, LOAD2, DOUBLE2, 8)

double3:
	HEIGHTS(kr1, kr2, kr3, kr4, kr5, kr6, ki1, ki2, ki3, ki4, ki5, ki6, LOAD3, DOUBLE3, 8)

double4:
	HEIGHTS(lr1, lr2, lr3, lr4, lr5, lr6, li1, li2, li3, li4, li5, li6, LOAD4, DOUBLE4, 8)

separate:
	CMPQ AX, $48
	JGT  separate4
	CMPQ AX, $32
	JGT  separate3
	CMPQ AX, $16
	JGT  separate2
	HEIGHTS(er1, er2, er3, er4, er5, er6, ei1, ei2, ei3, ei4, ei5, ei6, LOAD1, SEPARATE1, 4)

separate2:
	HEIGHTS(fr1, fr2, fr3, fr4, fr5, fr6, fi1, fi2, fi3, fi4, fi5, fi6, LOAD2, SEPARATE2, 4)

separate3:
	HEIGHTS(gr1, gr2, gr3, gr4, gr5, gr6, gi1, gi2, gi3, gi4, gi5, gi6, LOAD3, SEPARATE3, 4)

separate4:
	HEIGHTS(hr1, hr2, hr3, hr4, hr5, hr6, hi1, hi2, hi3, hi4, hi5, hi6, LOAD4, SEPARATE4, 4)
	END
