package jaxcalls

import "math"

func lgamma(x float64) float64 {
	if math.IsInf(x, -1) { // for which Go gives -Inf, and C and JAX do not
		return math.Inf(1)
	}
	y, _ := math.Lgamma(x)
	return y
}

const (
	// The positive zero of digamma, as the sum of two float64 numbers.
	root, rootRest = 1.4616321449683622, 9.549995429965698e-17
	// From here on the asymptotic series is as good as float64.
	large = 10
)

// series has B(2k)/2k for the Bernoulli numbers B, the highest power first:
// digamma(x) is about log(x) - 1/2x - the sum over k of B(2k)/2k / x^2k.
var series = [...]float64{-3617.0 / 8160, 1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12, 0}

func digamma(x float64) float64 {
	switch {
	case x == 0:
		return -1 / x
	case x < 0:
		return digamma(1-x) - math.Pi*cotangentOfTurns(x)
	case x < large:
		return digammaFromRoot(x)
	}
	u, sum := 1/(x*x), 0.0
	for _, coefficient := range series {
		sum = sum*u + coefficient
	}
	return math.Log(x) - 0.5/x - sum
}

// cotangentOfTurns is cot(pi x), and NaN at its poles.
func cotangentOfTurns(x float64) float64 {
	switch r := x - math.Round(x); { // exact
	case r == 0:
		return math.NaN()
	case math.Abs(r) > 0.25:
		return math.Tan(math.Pi * (math.Copysign(0.5, r) - r))
	default:
		return 1 / math.Tan(math.Pi*r)
	}
}

// digammaFromRoot computes digamma(x) - digamma(root). Both go up by the recurrence to where the series holds, and
// x - root is taken out of every difference, so that nothing cancels near the zero.
func digammaFromRoot(x float64) float64 {
	d := x - root - rootRest
	a, b := x+large, root+large
	u, v := 1/(a*a), 1/(b*b)
	var atV, divided float64 // the series at v, and its divided difference between u and v
	for _, coefficient := range series {
		divided = divided*u + atV
		atV = atV*v + coefficient
	}
	slope := 0.5/(a*b) + divided*(a+b)*u*v
	for k := float64(large - 1); k > 0; k-- {
		slope += 1 / ((x + k) * (root + k))
	}
	return math.Log1p(d/b) + d*slope + d/root/x
}
