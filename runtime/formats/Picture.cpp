#include "runtime/formats/Picture.h"

#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <png.h>

namespace voltaic::rt {
namespace {

/// The number of black pixels between two images.
constexpr int64_t kGap = 2;

uint8_t toByte(double level) {
  return level > 0 ? static_cast<uint8_t>(std::min(level + 0.5, 255.0)) : 0;
}

std::string encode(const std::vector<uint8_t> &pixels, int64_t width, int64_t height,
                   bool isColour) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width;
  image.height = height;
  image.format = isColour ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, 0);
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0)
    fail("cannot make a picture of {} by {} pixels: {}", width, height, image.message);
  bytes.resize(size);
  return bytes;
}

} // namespace

void checkPictureShape(const std::vector<int64_t> &shape) {
  if (shape.size() < 2 || shape.size() > 4 || (shape.size() == 4 && shape[1] != 1 && shape[1] != 3))
    fail("a picture needs the shape [height, width], [images, height, width] or [images, 1 or 3 "
         "channels, height, width], not {}",
         showShape(shape));
}

void writePicture(const std::filesystem::path &file, const Array &images) {
  const std::vector<int64_t> &shape = images.shape;
  const int64_t count = shape.size() == 2 ? 1 : shape[0];
  const int64_t channels = shape.size() == 4 ? shape[1] : 1;
  const int64_t height = shape[shape.size() - 2];
  const int64_t width = shape.back();
  int64_t across = 1;
  while (across * across < count)
    ++across;
  const int64_t gridWidth = across * (width + kGap) - kGap;
  const int64_t gridHeight = (count + across - 1) / across * (height + kGap) - kGap;

  const double scale = images.isInteger() ? 1 : 255;
  std::vector<uint8_t> pixels(gridWidth * gridHeight * channels);
  for (int64_t index = 0, size = images.size(); index < size; ++index) {
    const int64_t plane = index / (height * width);
    const int64_t image = plane / channels;
    const int64_t x = image % across * (width + kGap) + index % width;
    const int64_t y = image / across * (height + kGap) + index / width % height;
    pixels[(y * gridWidth + x) * channels + plane % channels] = toByte(images.at(index) * scale);
  }
  writeFile(file, encode(pixels, gridWidth, gridHeight, channels == 3));
}

} // namespace voltaic::rt
