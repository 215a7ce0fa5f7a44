#include <Eigen/Core>
#include <cmath>

bool rotate_on_gpu(float *coordinates, int count, float angle);

int main() {
    const float angle = 0.7f;
    Eigen::Matrix2f rotation;
    rotation << std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle);
    Eigen::Matrix2Xf points = Eigen::Matrix2Xf::Random(2, 1000);
    Eigen::Matrix2Xf expected = rotation.lazyProduct(points);
    return rotate_on_gpu(points.data(), points.cols(), angle) && points.isApprox(expected, 1e-5f) ? 0 : 1;
}
